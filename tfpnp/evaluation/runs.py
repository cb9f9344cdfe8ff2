"""The runs of a sweep, and what sets them apart."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfpnp.training.settings import flattened


def sweep_runs(folder: Path, file_name: str) -> list[Path]:
    """The subfolders that hold this file, in the order of their jobs."""
    return sorted((file.parent for file in folder.glob(f"*/{file_name}")), key=lambda run: (len(run.name), run.name))


def differences(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each of some nested settings, the `key=value`s that are not the same in all. The device does not count."""
    flat = [flattened(one) for one in settings]
    keys = dict.fromkeys(key for one in flat for key in one if key != "device")
    varied = [key for key in keys if any(one.get(key) != flat[0].get(key) for one in flat)]
    return [" ".join(f"{key}={one.get(key)}" for key in varied) for one in flat]
