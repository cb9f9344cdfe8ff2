"""Training state on disk, for policies and denoisers alike."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from tfpnp import storage
from tfpnp.errors import reading, require

FILE_NAME = "checkpoint.safetensors"
FREE_SETTINGS = ("steps", "device", "compile", "cuda_graphs")  # A run may be made longer, or moved.


@dataclass
class Position:
    """How far a run has come, and its best validation score so far."""

    step: int = 0
    best_score: float | None = None
    denoiser_passes: int = 0

    def improves(self, score: float) -> bool:
        """Whether a score is the best so far, in which case it is remembered."""
        better = self.best_score is None or score > self.best_score
        if better:
            self.best_score = score
        return better


@dataclass
class Checkpoint:
    """Saves and restores the named modules and optimisers of the run in a folder.

    `settings` is whatever must stay the same for a resumed run to be the same run.
    """

    folder: Path
    parts: Mapping[str, nn.Module | Optimizer]
    settings: Mapping[str, Any]

    def save(self, position: Position) -> None:
        tensors: dict[str, Tensor] = {}
        for name, part in self.parts.items():
            if isinstance(part, Optimizer):
                for index, state in part.state_dict()["state"].items():
                    tensors |= storage.prefixed(f"{name}.{index}", state)
            else:
                tensors |= storage.prefixed(name, part.state_dict())
        description = {"position": asdict(position), "settings": self.settings}
        storage.save(self.folder / FILE_NAME, "checkpoint", description, tensors)

    def restore(self) -> Position:
        """Load the folder's checkpoint into the parts. A folder without one starts at step 0."""
        path = self.folder / FILE_NAME
        if not path.exists():
            return Position()
        description, tensors = storage.load(path, "checkpoint")
        changed = ", ".join(_differences(description["settings"], self.settings))
        require(not changed, f"{self.folder} holds a run with other settings ({changed}); use another folder")
        with reading(path):
            for name, part in self.parts.items():
                own = storage.under(name, tensors)
                if isinstance(part, Optimizer):
                    indices = {key.partition(".")[0] for key in own}
                    state = {int(index): storage.under(index, own) for index in indices}
                    part.load_state_dict(part.state_dict() | {"state": state})
                else:
                    part.load_state_dict(own)
            return Position(**description["position"])


def saved_settings(folder: Path) -> dict[str, Any]:
    """The settings of the run in a folder."""
    return storage.load(folder / FILE_NAME, "checkpoint")[0]["settings"]


def _differences(saved: Mapping[str, Any], current: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in saved.items():
        if isinstance(value, dict):
            yield from _differences(value, current.get(key, {}), f"{prefix}{key}.")
        elif key not in FREE_SETTINGS and current.get(key) != value:
            yield f"{prefix}{key} was {value}, now {current.get(key)}"
