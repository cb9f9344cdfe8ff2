"""A raw scan on disk, read one slice at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tfpnp.errors import require
from tfpnp.mri.framing import Framing

MAX_SIDE = 4096
MAX_COILS = 256
MAX_SLICES = 2**17
MAX_SLICE_SAMPLES = 2**26  # 64 coils of 1024².
MAX_VOLUME_SAMPLES = 2**30  # Of whatever cannot be read slice by slice: 8 GiB in single precision.


@dataclass(frozen=True)
class Slice:
    """kspace: centred (coils, readout, phase). mask: boolean, broadcastable to (readout, phase), if the file says.

    reference: k-space on the same grid that serves only to find coil maps.
    covariance: E[n nᴴ] of the coils' noise, from noise scans.
    trajectory: (shots, samples, 2 or more), with which k-space is (coils, shots, samples). A `Scan` gives its first two
        components in cycles per pixel.
    """

    kspace: np.ndarray
    mask: np.ndarray | None = None
    reference: np.ndarray | None = None
    covariance: np.ndarray | None = None
    trajectory: np.ndarray | None = None


@dataclass(frozen=True)
class Details:
    """What a header says of the examination. `protocol` and `patient` are texts by DICOM keyword; times are in ms."""

    protocol: dict[str, str] = field(default_factory=dict)
    patient: dict[str, str] = field(default_factory=dict)
    echo_times: tuple[float, ...] = ()


@dataclass(frozen=True)
class Scan:
    """Slices are counted by one flat index over `stack`."""

    path: Path
    stack: dict[str, int]  # The lengths of the axes that are kept apart, in C order. The last is always `slice`.
    coils: int
    framing: Framing
    read: Callable[[int], Slice]
    layout: str  # How the file was read, in words.
    encoded_axes: dict[str, str]  # Which of x, y and z the image's `height` and `width` are, and `slice` if 3-D.
    target: Callable[[int], np.ndarray] | None = None  # A slice's stored true image.
    voxel_size: tuple[float, ...] | None = None  # mm along the height and the width, and the slices' thickness.
    affines: np.ndarray | None = None  # (slices, 4, 4): see `geometry`.
    bart_axes: dict[str, str] = field(default_factory=dict)  # Where a .cfl file had each axis.
    details: Details = field(default_factory=Details)
    trajectory: str | None = None  # What was understood of it, in words; None for a Cartesian scan.

    def __post_init__(self) -> None:
        check_size(len(self), self.coils, self.framing.encoded)
        check_size(1, 1, self.framing.shape)

    def __len__(self) -> int:
        return math.prod(self.stack.values())


def sizes_in_words(sizes: dict[str, int]) -> str:
    return " × ".join(f"{name} {size}" for name, size in sizes.items())


def check_size(slices: int, coils: int, shape: Sequence[int]) -> None:
    """Refuse sizes that no real scan has, before anything of that size is allocated."""
    found = f"{slices} slices of {coils} coils × {' × '.join(map(str, shape))}"
    require(min(slices, coils, *shape) >= 1, f"there are no samples: {found}")
    for value, limit, what in (
        (max(shape), MAX_SIDE, "samples along an axis"),
        (coils, MAX_COILS, "coils"),
        (slices, MAX_SLICES, "slices"),
        (coils * math.prod(shape), MAX_SLICE_SAMPLES, "samples in a slice"),
    ):
        require(value <= limit, f"{found} is past the limit of {limit} {what}")


def check_volume(shape: Sequence[int]) -> None:
    limit = f"{MAX_VOLUME_SAMPLES} samples that must be read at once"
    require(math.prod(shape) <= MAX_VOLUME_SAMPLES, f"{' × '.join(map(str, shape))} is past the limit of {limit}")
