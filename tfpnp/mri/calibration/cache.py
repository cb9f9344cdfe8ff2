"""Coil maps kept on disk between training runs."""

import hashlib
import inspect
from pathlib import Path

from torch import Tensor, view_as_complex, view_as_real

from tfpnp import storage
from tfpnp.errors import InputError
from tfpnp.hardware import cache_folder
from tfpnp.mri.calibration.espirit import Eigenmaps, espirit


def cached_espirit(block: Tensor, noise_std: Tensor, shape: tuple[int, ...]) -> list[Eigenmaps]:
    """`espirit` on the CPU. Entries are named after their inputs' values and the code, so none can be stale."""
    return [_entry(*one, shape) for one in zip(block.split(1), noise_std.split(1), strict=True)]


def _entry(block: Tensor, noise_std: Tensor, shape: tuple[int, ...]) -> Eigenmaps:
    digest = hashlib.sha256(Path(inspect.getfile(Eigenmaps)).read_bytes())
    digest.update(repr((block.shape, noise_std.item(), shape)).encode() + block.numpy().tobytes())
    path = cache_folder() / "maps" / f"{digest.hexdigest()[:32]}.safetensors"
    try:
        tensors = storage.load(path, "calibration")[1]
    except InputError:  # Missing or damaged.
        (maps,) = espirit(block, noise_std, shape)
        tensors = {"vectors": view_as_real(maps.vectors.contiguous()), "values": maps.values.contiguous()}
        storage.save(path, "calibration", {}, tensors)
    return Eigenmaps(view_as_complex(tensors["vectors"]), tensors["values"])
