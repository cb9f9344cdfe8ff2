"""From frames with a trajectory, in any format, to a scan of slices."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from tfpnp.errors import require
from tfpnp.mri.framing import Framing
from tfpnp.mri.io import trajectory as understand
from tfpnp.mri.io.encoding import Encoding
from tfpnp.mri.io.geometry import slice_affines
from tfpnp.mri.io.scan import Scan, Slice, check_volume
from tfpnp.mri.io.stored import recently_loaded
from tfpnp.transforms.fourier import central, ifft

FEWEST_SAMPLES = 8  # In a shot.
EDGE = 0.501  # Cycles per pixel. Samples further out would fold back into the image's band.


@dataclass(frozen=True)
class TrajectoryOptions:
    """What a user may say of a trajectory: its file, the image's (height, width), and its units."""

    file: Path | None = None
    shape: Sequence[int] | None = None
    units: str | None = None

    def __post_init__(self) -> None:
        known = self.units is None or self.units in understand.UNITS
        require(known, f"unknown trajectory units {self.units!r}; choose from: {', '.join(understand.UNITS)}")
        if self.shape is not None:
            sides = np.asarray(self.shape).ravel().tolist()
            sound = len(sides) == 2 and all(isinstance(side, int) and side > 0 for side in sides)
            require(sound, f"shape must be the image's height and width, as two whole numbers, but is {self.shape}")
            object.__setattr__(self, "shape", tuple(sides))

    def require_unused(self) -> None:
        require(not (self.shape or self.units), "a shape and trajectory units are only for scans with a trajectory")


@dataclass(frozen=True)
class ShotFrames:
    """As `Frames`. A frame has (coils, shots, samples) k-space and a real trajectory, in the units of its source."""

    stack: dict[str, int]
    coils: int
    read: Callable[[int], Slice]
    centres: np.ndarray | None = None
    directions: np.ndarray | None = None


def shot_scan(
    path: Path, frames: ShotFrames, layout: str, options: TrajectoryOptions, encoding: Encoding | None = None
) -> Scan:
    """The first frame settles the units and the size. A stack of stars becomes slices."""
    first = next((one for one in map(frames.read, range(math.prod(frames.stack.values()))) if one.kspace.size), None)
    require(first, "there are no samples")
    assert first
    assert first.trajectory is not None
    shots, samples = first.trajectory.shape[:2]
    require(samples >= FEWEST_SAMPLES, f"a shot must have at least {FEWEST_SAMPLES} samples, but has {samples}")
    plane = understand.in_plane_components(first.trajectory)
    in_plane = first.trajectory[..., plane]
    if encoding and _counts_readouts(encoding, shots, samples):
        sure = options.shape or encoding.trajectory != "cartesian"
        advice = "so the image's size is unknown; give --shape"
        require(sure, f"it has a trajectory, but a Cartesian header whose matrix counts samples and shots, {advice}")
        encoding = None
    if encoding:
        scaling = understand.scaling_by_header(in_plane, encoding, options.shape, options.units)
    else:
        scaling = understand.scaling_of(in_plane, options.shape, options.units)
    encoding = encoding or Encoding()

    def in_pixels(index: int) -> Slice:
        frame = frames.read(index)
        assert frame.trajectory is not None
        if not frame.kspace.size:
            return frame
        require(understand.in_plane_components(frame.trajectory) == plane, understand.THREE_DIMENSIONS)
        frequencies = scaling.frequencies(frame.trajectory[..., plane])
        inside = np.abs(frequencies).max(2) <= EDGE
        heights = np.delete(frame.trajectory, plane, 2)
        return replace(
            frame, kspace=np.where(inside, frame.kspace, 0), trajectory=np.concatenate([frequencies, heights], 2)
        )

    levels = np.unique(np.delete(first.trajectory, plane, 2)[:, 0].round(5))
    read: Callable[[int], Slice] = in_pixels
    stack, depth, partitions = frames.stack, 1, 1
    kind = understand.kind_of(scaling.frequencies(in_plane))
    if len(levels) > 1:
        places, partitions = _partitions(levels, encoding.axes["z"].encoded)
        depth = encoding.axes["z"].frame(partitions)[0]
        read = _as_slices(in_pixels, levels, places, partitions, depth)
        stack = {"slab" if name == "slice" else name: size for name, size in stack.items() if size > 1}
        stack["slice"], kind, shots = depth, f"stack of {len(levels)} {kind} planes", shots // len(levels)
        read(0)  # Planes that do not form a stack are refused at once.

    spacing = [axis.view / axis.pixels if axis.pixels else 0 for axis in (encoding.axes["x"], encoding.axes["y"])]
    voxel_size = (*spacing, encoding.axes["z"].spacing(partitions) or 1.0) if all(spacing) else None
    affines = None
    if voxel_size and frames.centres is not None and frames.directions is not None:
        steps = frames.directions * np.array(voxel_size)[:, None]
        affines = slice_affines(frames.centres, steps, (*scaling.shape, depth))
    height, width = scaling.shape
    understood = f"{kind}, {shots} shots of {samples} samples in {scaling.units}, for {height} × {width} pixels"
    return Scan(
        path=path,
        stack=stack,
        coils=frames.coils,
        framing=Framing.whole(scaling.shape),
        read=read,
        layout=f"{layout}, {understood}",
        encoded_axes={"height": "x", "width": "y"} | ({"slice": "z"} if len(levels) > 1 else {}),
        voxel_size=voxel_size,
        affines=affines,
        trajectory=understood,
    )


def _counts_readouts(encoding: Encoding, shots: int, samples: int) -> bool:
    """Whether the header's image is only the shape of the stored samples, as some converters leave it."""
    return shots != samples and (encoding.axes["x"].pixels, encoding.axes["y"].pixels) == (samples, shots)


def _partitions(levels: np.ndarray, encoded: int) -> tuple[np.ndarray, int]:
    """Each plane's index along the third axis of k-space, and that axis's length, with those left out at an end."""
    steps = np.diff(levels)
    require(np.allclose(steps, steps[0], rtol=0.01), f"{understand.THREE_DIMENSIONS}, with planes that leave no gaps")
    offsets = np.floor(levels / steps.mean() + 0.25).astype(int)
    if offsets.min() >= 0:  # They are counted from the first plane, not from the centre.
        offsets -= offsets.min() + len(offsets) // 2
    length = max(-2 * offsets.min(), 2 * offsets.max() + 1, encoded)
    return offsets + length // 2, int(length)


def _as_slices(
    read: Callable[[int], Slice], levels: np.ndarray, places: np.ndarray, partitions: int, depth: int
) -> Callable[[int], Slice]:
    def load(index: int) -> Slice:
        frame = read(index)
        assert frame.trajectory is not None
        planes = [np.flatnonzero(frame.trajectory[:, 0, 2].round(5) == level) for level in levels]
        in_plane = frame.trajectory[planes[0], :, :2]
        alike = len(frame.trajectory) == len(levels) * len(in_plane) and all(
            len(shots) == len(in_plane) and np.allclose(frame.trajectory[shots, :, :2], in_plane, atol=1e-4)
            for shots in planes
        )
        require(alike, f"{understand.THREE_DIMENSIONS}, with the same shots in every plane")
        shape = (len(frame.kspace), partitions, *in_plane.shape[:2])
        check_volume(shape)
        volume = np.zeros(shape, np.complex64)
        volume[:, places] = frame.kspace[:, np.array(planes)]
        for coil in torch.from_numpy(volume):
            coil.copy_(ifft(coil, (0,)))
        covariance = None if frame.covariance is None else frame.covariance * (len(levels) / partitions)
        return Slice(volume[:, central(partitions, depth)], covariance=covariance, trajectory=in_plane)

    def read_slice(index: int) -> Slice:
        number, position = divmod(index, depth)
        frame = recently_loaded(load, number)
        return replace(frame, kspace=frame.kspace[:, position].copy())

    return read_slice
