"""Coil maps kept on disk between training runs."""

import hashlib
from contextlib import suppress
from pathlib import Path

from torch import Tensor, view_as_complex, view_as_real

from tfpnp import storage
from tfpnp.errors import InputError
from tfpnp.hardware import cache_folder
from tfpnp.mri.calibration.espirit import Eigenmaps, espirit


def cached_espirit(block: Tensor, shape: tuple[int, ...], support: float) -> list[Eigenmaps]:
    """`espirit` on the CPU. Entries are named after their inputs' values and the code, so none can be stale."""
    return [_entry(one, shape, support) for one in block.split(1)]


def _entry(block: Tensor, shape: tuple[int, ...], support: float) -> Eigenmaps:
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
    digest.update(repr((block.shape, shape, support)).encode() + block.numpy().tobytes())
    path = cache_folder() / "maps" / f"{digest.hexdigest()[:32]}.safetensors"
    try:
        tensors = storage.load(path, "calibration")[1]
    except InputError:  # Missing or damaged.
        (maps,) = espirit(block, shape, support=support)
        tensors = {"vectors": view_as_real(maps.vectors.contiguous()), "margins": maps.margins.contiguous()}
        with suppress(OSError):  # A cache that cannot be written only costs time.
            storage.save(path, "calibration", {}, tensors)
    return Eigenmaps(view_as_complex(tensors["vectors"]), tensors["margins"])
