"""Atomic writes, and the versioned safetensors files that hold denoisers, policies and training state."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from tfpnp.errors import reading, require
from tfpnp.migrations import MIGRATIONS

FORMAT_VERSION = 3


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only once the block has finished without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, path.name)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)


def save(path: Path, kind: str, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write tensors with a JSON description. Values that are not finite are refused, and the old file stays."""
    stored = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    _require_finite(stored, f"{path} was not written")
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, **description})
    with atomic(path) as partial:
        partial.write_bytes(safetensors.torch.save(stored, metadata={"tfpnp": header}))


@torch.inference_mode(False)  # Shipped weights are kept, and may later enter a gradient.
def load(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Read what `save` wrote in any release, in today's form. It holds only numbers and JSON, so it runs no code."""
    with reading(path):
        require(path.is_file(), "there is no such file")
        try:
            with safetensors.safe_open(path, framework="pt") as file:
                description = json.loads((file.metadata() or {}).get("tfpnp", "{}"))
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise ValueError(f"it is cut off, or is not a safetensors file ({error})") from error
        found, version = description.pop("kind", "file of another program"), description.pop("version", None)
        require(found == kind, f"it is a {found}, not a TFPnP {kind}")
        known = version in range(1, FORMAT_VERSION + 1)
        require(known, f"it has format version {version}; upgrade TFPnP to open it")
        for older in range(version, FORMAT_VERSION):
            MIGRATIONS[older](kind, description, tensors)
        _require_finite(tensors, "it is damaged")
    return description, tensors


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`; other tensors are left out."""
    return {name.removeprefix(f"{prefix}."): t for name, t in tensors.items() if name.startswith(f"{prefix}.")}


def _require_finite(tensors: Mapping[str, Tensor], outcome: str) -> None:
    for name, tensor in tensors.items():
        require(tensor.isfinite().all(), f"{outcome}: {name} holds NaN or infinite values")
