"""fastMRI's conventions: its axes, and the mask, padding and target that go with its `kspace`."""

import math
from dataclasses import replace

import numpy as np

from tfpnp.errors import require
from tfpnp.mri.framing import Framing
from tfpnp.mri.io.containers import Container
from tfpnp.mri.io.encoding import Axis, Encoding
from tfpnp.mri.io.frames import Frames
from tfpnp.mri.io.scan import Slice
from tfpnp.mri.io.stored import Stored

MARKS = {"reconstruction_rss", "reconstruction_esc", "acquisition", "num_low_frequency"}


def is_marked(container: Container) -> bool:
    """Many files have an array named `kspace`. fastMRI's also have a header, a target or certain attributes."""
    return container.header is not None or not MARKS.isdisjoint([*container.arrays, *container.attributes])


def axes(shape: tuple[int, ...]) -> list[str]:
    require(
        len(shape) <= 4,
        f"its kspace has shape {shape}, not (slices, [coils,] readout, phase); "
        "name the axes, such as --axes average,slice,coil,x,y for fastMRI's T2 scans of the prostate",
    )
    return [*("slice", "coil")[: len(shape) - 2], "x", "y"]


def target(arrays: dict[str, Stored], frames: Frames) -> Stored | None:
    names = ("reconstruction_esc", "reconstruction_rss") if frames.coils == 1 else ("reconstruction_rss",)
    found = next((arrays[name] for name in names if name in arrays), None)
    if found is None or len(frames.stack) > 1:
        return None
    slices = frames.stack["slice"]
    fits = len(found.shape) == 3 and found.shape[0] == slices
    require(fits, f"its target has shape {found.shape}, but its kspace has {slices} slices")
    return found


def framing(encoding: Encoding, frames: Frames, target: Stored | None, for_scoring: bool) -> Framing:
    """fastMRI crops from (N − n) // 2 whatever the field of view, and to a square if the scan is too narrow."""
    encoded = tuple(frames.grid.values())
    asked = target.shape[1:] if target else tuple(encoding.axes[name].pixels or n for name, n in frames.grid.items())
    if (target or not for_scoring) and any(a > n for a, n in zip(asked, encoded, strict=True)):
        filled = encoding.framing(list(frames.grid), encoded)
        if filled.shape == asked:
            return filled
    if not target and asked[1] > encoded[1]:
        asked = (encoded[1], encoded[1])
    kept = tuple(map(min, asked, encoded))
    return Framing(encoded, tuple((n - k) // 2 for n, k in zip(encoded, kept, strict=True)), kept, kept)


def with_mask(frames: Frames, arrays: dict[str, Stored], encoding: Encoding) -> Frames:
    """Frames with their stored mask, and without their padding."""
    height, width = frames.grid.values()
    slices = frames.stack["slice"]
    masks = _masks(arrays["mask"], slices, (height, width)) if "mask" in arrays else None
    acquired = _acquired_columns(encoding.axes["y"], width)

    def read(index: int) -> Slice:
        frame = frames.read(index)
        frame.kspace[..., ~acquired] = 0
        return frame if masks is None else replace(frame, mask=masks[index % slices] & acquired)

    return replace(frames, read=read)


def with_line_mask(frames: Frames, arrays: dict[str, Stored]) -> Frames:
    """Outside fastMRI's files only a `mask` of columns is obeyed, since a 2-D one may be an outline of the object."""
    mask, width = arrays.get("mask"), list(frames.grid.values())[-1]
    if mask is None or not math.prod(mask.shape) == mask.shape[-1] == width:
        return frames
    columns = mask.whole().ravel() != 0
    return replace(frames, read=lambda index: replace(frames.read(index), mask=columns))


def _masks(stored: Stored, slices: int, encoded: tuple[int, ...]) -> np.ndarray:
    shape = tuple(size for size in stored.shape if size > 1)
    fits = shape in (encoded[1:], encoded, (slices, *encoded))
    require(fits, f"its mask has shape {stored.shape}, but its k-space is {encoded[0]} × {encoded[1]}")
    is_rows = stored.shape[-2:] == (encoded[0], 1)
    return np.broadcast_to(stored.whole().reshape((*shape, 1) if is_rows else shape) != 0, (slices, *encoded))


def _acquired_columns(axis: Axis, width: int) -> np.ndarray:
    """The columns that are not padding, which fastMRI computes from the encoding limits."""
    line = np.arange(width) - (width // 2 - axis.centre)
    return (line >= 0) & (line <= axis.last) if axis.centre and axis.last else np.ones(width, bool)
