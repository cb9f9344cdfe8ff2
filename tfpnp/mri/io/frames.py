"""From the frames of any format to a scan of slices. A frame is the k-space of one 2-D or 3-D image."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from tfpnp.mri.framing import Framing
from tfpnp.mri.io.averages import mean_of
from tfpnp.mri.io.encoding import Encoding
from tfpnp.mri.io.geometry import slice_affines
from tfpnp.mri.io.scan import Scan, Slice, check_size, check_volume
from tfpnp.mri.io.stored import recently_loaded
from tfpnp.transforms.fourier import central, ifft

TIME_AXES = ("repetition", "phase", "time", "time2")
SMALLEST_CENTRE = 6  # The side of a block from which coil maps can be found.
SHARED_LINES = 48  # Of a calibration that frames share, only these central lines are kept in memory.


@dataclass(frozen=True)
class Frames:
    stack: dict[str, int]  # As in `Scan`.
    coils: int
    grid: dict[str, int]  # The lengths of two or three of x, y and z.
    read: Callable[[int], Slice]  # Its arrays are (coils, *grid).
    centres: np.ndarray | None = None  # (frames, 3), in LPS.
    directions: np.ndarray | None = None  # (frames, 3, 3): those in which the image's x, y and z run.


def scan_of(path: Path, frames: Frames, encoding: Encoding, layout: str, framing: Framing | None = None) -> Scan:
    """A 3-D frame becomes slices along its readout. framing: by default as the header asks."""
    *_, height, width = frames.grid
    plane = (frames.grid[height], frames.grid[width])
    check_size(1, frames.coils, plane)
    check_volume((frames.coils, *frames.grid.values()))
    framing = framing or encoding.framing((height, width), plane)
    (normal,) = set("xyz") - {height, width}
    encoded_axes = {"height": height, "width": width}
    stack, read, depth = frames.stack, _sharing_calibration(frames), 1
    if normal in frames.grid:
        depth = encoding.axes[normal].frame(frames.grid[normal])[0]
        read = _along_readout(read, central(frames.grid[normal], depth))
        stack = {"slab" if name == "slice" else name: size for name, size in stack.items() if size > 1}
        stack["slice"] = depth
        encoded_axes["slice"] = normal

    spacing = [
        encoding.axes[name].spacing(size, shape / kept)
        for name, size, kept, shape in zip((height, width), plane, framing.kept, framing.shape, strict=True)
    ]
    voxel_size = (*spacing, encoding.axes[normal].spacing(frames.grid.get(normal, 1)) or 1.0) if all(spacing) else None
    affines = None
    if voxel_size and frames.centres is not None and frames.directions is not None:
        directions = frames.directions[:, ["xyz".index(name) for name in (height, width, normal)]]
        affines = slice_affines(frames.centres, directions * np.array(voxel_size)[:, None], (*framing.shape, depth))
    return Scan(path, stack, frames.coils, framing, read, layout, encoded_axes, voxel_size=voxel_size, affines=affines)


def _along_readout(read: Callable[[int], Slice], kept: slice) -> Callable[[int], Slice]:
    """Lines that were not sampled stay exactly zero."""

    def transformed(kspace: np.ndarray) -> np.ndarray:
        volume = np.array(kspace, dtype=np.complex64, order="C")
        for coil in torch.from_numpy(volume):
            coil.copy_(ifft(coil, (0,)))
        return volume[:, kept]

    def load(index: int) -> Slice:
        frame = read(index)
        reference = None if frame.reference is None else transformed(frame.reference)
        return replace(frame, kspace=transformed(frame.kspace), reference=reference)

    def read_slice(index: int) -> Slice:
        number, position = divmod(index, kept.stop - kept.start)
        frame = recently_loaded(load, number)
        reference = None if frame.reference is None else frame.reference[:, position].copy()
        return replace(frame, kspace=frame.kspace[:, position].copy(), reference=reference)

    return read_slice


def _sharing_calibration(frames: Frames) -> Callable[[int], Slice]:
    """A frame with no full centre takes that of another frame of its slice, or else that of their mean over time."""
    shape = tuple(frames.stack.values())
    if frames.coils == 1 or math.prod(shape) == shape[-1]:
        return frames.read
    numbers = np.arange(math.prod(shape)).reshape(shape)
    lines = (slice(None), slice(None), *(central(n, min(n, SHARED_LINES)) for n in list(frames.grid.values())[1:]))

    def middle(number: int) -> np.ndarray:
        return frames.read(int(number)).kspace[lines].copy()

    @lru_cache(maxsize=shape[-1])
    def shared(over_time: tuple[int, ...]) -> np.ndarray | None:
        of_slice = numbers[..., over_time[0] % shape[-1]].ravel()
        for candidate in map(middle, dict.fromkeys((*over_time, *of_slice))):
            if _has_centre(candidate):
                return candidate
        mean = mean_of(map(middle, over_time), align=False)
        return mean if _has_centre(mean) else None

    def read(index: int) -> Slice:
        frame = frames.read(index)
        if frame.reference is not None or not frame.kspace.any() or _has_centre(frame.kspace):
            return frame
        position = zip(frames.stack, np.unravel_index(index, shape), strict=True)
        over_time = numbers[tuple(slice(None) if name in TIME_AXES else at for name, at in position)]
        found = shared(tuple(np.ravel(over_time).tolist()))
        if found is None:
            return frame
        reference = np.zeros_like(frame.kspace)
        reference[lines] = found
        return replace(frame, reference=reference)

    return read


def _has_centre(kspace: np.ndarray) -> bool:
    """Whether a small block about the echo is fully sampled."""
    strength = np.abs(kspace).max(0)
    echo = np.unravel_index(strength.argmax(), strength.shape)
    half = SMALLEST_CENTRE // 2
    return bool(strength[tuple(slice(max(0, at - half), at + half) for at in echo)].all())
