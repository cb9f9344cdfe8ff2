"""What changed in stored files from each format version to the next."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def _from_version_1(kind: str, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Version 2 records the modality, which could only be MRI before, and keeps a solver's options together.

    It also leaves `agent.gradient` unset for what `model_based` meant: that gradient if the denoiser has one.
    """
    if kind == "checkpoint":
        description["settings"]["modality"] = "mri"
        if "agent" in description["settings"]:
            description["settings"]["reward"] = "psnr"
        description["settings"]["data"]["conditions"] = {}
        agent = description["settings"].get("agent", {})
        if agent.get("gradient") == "model_based":
            agent["gradient"] = None
        if "replay.views" in tensors:
            observations = tensors.pop("replay.views")
            outcomes = tensors.pop("replay.outcomes")
            tensors["replay.state"], tensors["replay.next_state"] = observations.unbind(1)
            tensors["replay.reward"] = outcomes[:, 0]
            tensors["replay.ended"] = outcomes[:, 1] > 0
    if kind == "policy":
        fit = description["fit"]
        fit["modality"] = "mri"
        fit["options"] = {"cg_steps": fit.pop("cg_steps")}
        flips = fit.pop("flips", False)
        if flips or fit["solver"] == "admm":
            fit["options"]["flips"] = flips


def _from_version_2(kind: str, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Version 3 records D-GEC's options. Before, its scheme could only be the guarded one, and it never flipped.

    What its policies observe tells them from others, whatever a user's subclass is called.
    """
    if kind == "policy" and description["fit"]["observed"].endswith("noise claimed slope caution"):
        guesses = any(parameter["name"] == "divergence" for parameter in description["parameters"])
        description["fit"]["options"] |= {"scheme": "guarded", "probes": not guesses, "flips": False}


# Each changes a file's description and tensors in place, from the version that is its key.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any], dict[str, Tensor]], None]] = {
    1: _from_version_1,
    2: _from_version_2,
}
