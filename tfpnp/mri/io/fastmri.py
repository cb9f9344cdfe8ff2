"""fastMRI .h5 files."""

from pathlib import Path

import h5py
import numpy as np

from tfpnp.errors import require
from tfpnp.mri.framing import Framing
from tfpnp.mri.io.header import Encoding, read_encodings
from tfpnp.mri.io.scan import Scan, Slice, check_size
from tfpnp.mri.io.stored import Stored


def fastmri_scan(path: Path, arrays: dict[str, Stored]) -> Scan:
    kspace = arrays["kspace"].pairs_as_complex()
    require(kspace.is_complex, "its kspace is not complex")
    require(len(kspace.shape) in (3, 4), f"its kspace has shape {kspace.shape}, not (slices, [coils,] readout, phase)")
    slices, encoded = kspace.shape[0], kspace.shape[-2:]
    coils = kspace.shape[1] if len(kspace.shape) == 4 else 1
    check_size(slices, coils, encoded)
    encoding = _encoding(path)

    names = ("reconstruction_esc", "reconstruction_rss") if coils == 1 else ("reconstruction_rss",)
    target = next((arrays[name] for name in names if name in arrays), None)
    if target:
        fits = len(target.shape) == 3 and target.shape[0] == slices
        require(fits, f"its target has shape {target.shape}, but its kspace has {slices} slices")
    masks = _masks(arrays.get("mask"), slices, encoded)
    acquired = _acquired_columns(encoding, encoded[1])

    def read(index: int) -> Slice:
        samples = kspace[index,].reshape(coils, *encoded)
        samples[..., ~acquired] = 0
        return Slice(samples, None if masks is None else masks[index] & acquired)

    framing = _framing(encoding, encoded, target.shape[1:] if target else None)
    voxel_size = encoding.voxel("xyz") if encoding else None
    return Scan(
        path, {"slice": slices}, coils, framing, read, (lambda index: target[index,]) if target else None, voxel_size
    )


def _encoding(path: Path) -> Encoding | None:
    with h5py.File(path, "r") as file:
        encodings = read_encodings(np.asarray(file["ismrmrd_header"][()]).item()) if "ismrmrd_header" in file else []
    for encoding in encodings:
        encoding.require_cartesian()
    return encodings[0] if encodings else None


def _masks(stored: Stored | None, slices: int, encoded: tuple[int, ...]) -> np.ndarray | None:
    if stored is None:
        return None
    shape = tuple(size for size in stored.shape if size > 1)
    fits = shape in (encoded[1:], encoded, (slices, *encoded))
    require(fits, f"its mask has shape {stored.shape}, but its k-space is {encoded[0]} × {encoded[1]}")
    return np.broadcast_to(stored.whole().reshape(shape) != 0, (slices, *encoded))


def _acquired_columns(encoding: Encoding | None, width: int) -> np.ndarray:
    """The columns that are not padding, which fastMRI computes from the encoding limits."""
    centre, last = (encoding.limit(1, name) if encoding else None for name in ("center", "maximum"))
    if not (centre and last):
        return np.ones(width, bool)
    line = np.arange(width) - (width // 2 - centre)
    return (line >= 0) & (line <= last)


def _framing(encoding: Encoding | None, encoded: tuple[int, ...], target: tuple[int, ...] | None) -> Framing:
    """fastMRI crops from (N − n) // 2 whatever the field of view, and to a square if the scan is too narrow."""
    asked = target or tuple(
        (encoding and encoding.size("reconSpace", a)) or n for a, n in zip("xy", encoded, strict=True)
    )
    if encoding and any(a > n for a, n in zip(asked, encoded, strict=True)):
        filled = encoding.framing("xy", encoded)
        if filled.shape == asked:
            return filled
    if not target and asked[1] > encoded[1]:
        asked = (encoded[1], encoded[1])
    kept = tuple(map(min, asked, encoded))
    return Framing(encoded, tuple((n - k) // 2 for n, k in zip(encoded, kept, strict=True)), kept, kept)
