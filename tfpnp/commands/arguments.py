"""A command line as Hydra takes it, and back."""

import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from tfpnp.errors import require

PATH_KEYS = ("data.path", "data.val_path", "policy", "denoiser", "hydra.run.dir", "hydra.sweep.dir")


@dataclass
class Arguments:
    """overrides: `key=value` and `~key`. flags: Hydra's own options, with their values. resume: a run's folder."""

    overrides: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    resume: Path | None = None

    @classmethod
    def parse(cls, words: list[str]) -> "Arguments":
        """Paths are quoted, so that Hydra takes any file name as it is."""
        arguments = cls()
        sweep = _is_sweep(words)
        for word in words:
            key, equals, value = word.partition("=")
            if word.startswith("-") or not (equals or word.startswith("~")):
                arguments.flags.append(word)
            elif key == "resume":
                arguments.resume = Path(value).expanduser()
            elif key.startswith(("data.conditions", "sweep.conditions")):
                arguments.overrides.append(f"++{word}")  # Each modality has keys of its own there.
            elif key in PATH_KEYS and _is_plain_path(value, sweep):
                arguments.overrides.append(f"{key}={literal(value)}")
            else:
                arguments.overrides.append(word)
        return arguments

    def sets(self, key: str) -> bool:
        return any(override.startswith(f"{key}=") for override in self.overrides)

    def for_hydra(self, job: str) -> list[str]:
        """Hydra takes overrides only in one unbroken row, so they come before all flags."""
        folder = []
        if self.resume:
            quoted = literal(str(self.resume))
            folder = [f"hydra.run.dir={quoted}", f"hydra.sweep.dir={quoted}", "hydra.sweep.subdir=."]
        return [*folder, *self.overrides, *self._for_this_rank(job), *self.flags]

    def _for_this_rank(self, job: str) -> list[str]:
        """Under torchrun, only the first rank gets a folder and a log. A restart must find that folder again."""
        launch_id = os.environ.get("TORCHELASTIC_RUN_ID")
        if launch_id is None:
            return []
        sweep = _is_sweep(self.overrides + self.flags)
        require(not sweep, "a sweep cannot run under torchrun; give it a Hydra launcher")
        if os.environ["RANK"] != "0":
            return ["hydra.run.dir=.", "hydra.output_subdir=null", "hydra/job_logging=disabled"]
        if os.environ["TORCHELASTIC_MAX_RESTARTS"] == "0" or self.resume or self.sets("hydra.run.dir"):
            return []
        advice = "with --max-restarts, give torchrun --standalone or --rdzv-id, or set hydra.run.dir"
        require(launch_id != "none", advice)
        return [f"hydra.run.dir={literal(f'outputs/{job}/{launch_id}')}"]


def command(script: str, overrides: dict[str, Any]) -> str:
    """A shell command for one of the project's scripts, in the way that this one was started."""
    program = ["python", f"{script}.py"] if sys.argv[0].endswith(".py") else [f"tfpnp-{script.replace('_', '-')}"]
    plain = (*PATH_KEYS, "resume", "modality", "solver")
    words = (f"{key}={value if key in plain else literal(value)}" for key, value in overrides.items())
    return shlex.join([*program, *words])


def literal(value: Any) -> str:
    """The value in Hydra's override grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and not (value.isidentifier() and value.lower() not in _KEYWORDS):
        return QuotedString(without_interpolation(value), Quote.single).with_quotes()
    return "null" if value is None else str(value)


def without_interpolation(value: Any) -> Any:
    """Text, or lists and dictionaries of it, that OmegaConf takes as it stands."""
    if isinstance(value, dict):
        return {key: without_interpolation(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_interpolation(item) for item in value]
    return value.replace("${", r"\${") if isinstance(value, str) else value


_KEYWORDS = ("null", "true", "false", "inf", "nan")


def _is_sweep(words: list[str]) -> bool:
    return bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(words))


def _is_plain_path(value: str, sweep: bool) -> bool:
    """Whatever exists is. So is the rest, unless it is written in Hydra's grammar."""
    if value in ("", "null"):
        return False
    return os.path.exists(value) or not (sweep or value.startswith(("'", '"', "${", "[")))  # noqa: PTH110
