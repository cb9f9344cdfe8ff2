"""Telling what the axes of a bare k-space array are."""

import re

import numpy as np

from tfpnp.errors import InputError, require
from tfpnp.mri.io.stored import Stored
from tfpnp.transforms.fourier import central

NAMES = ("x", "y", "z", "coil", "slice", "contrast", "repetition", "average")
ADVICE = f"name the axes with --axes, such as --axes x,y,slice,coil (names: {', '.join(NAMES)})"
SHORTEST = 8


def parse_axes(text: str, shape: tuple[int, ...]) -> list[str]:
    """Names for every axis, or for those longer than 1. The others get an empty name."""
    names, long = re.split(r"[,\s]+", text.strip()), [size > 1 for size in shape]
    sound = set(names) <= set(NAMES) and len(set(names)) == len(names) and {"x", "y"} <= set(names)
    require(sound, f"--axes {text} must have x and y, and no name twice, from: {', '.join(NAMES)}")
    if len(names) == len(shape):
        return names
    require(len(names) == sum(long), f"--axes {text} names {len(names)} axes, but the shape is {shape}")
    return [names.pop(0) if is_long else "" for is_long in long]


def guess_axes(array: Stored) -> list[str]:
    """Fourier axes are known by their peak at the centre, or failing that by their length.

    One other axis is the coils. Two are slices and coils, in that order, unless both come last.
    """
    shape = array.shape
    long = [axis for axis, size in enumerate(shape) if size > 1]
    require(len(long) >= 2, f"k-space needs two axes, but the shape is {shape}")
    ambiguous = InputError(f"the layout of shape {shape} is ambiguous; {ADVICE}")
    fourier = fourier_axes(array)
    if len(fourier) < 2:
        by_length = sorted(long, key=lambda axis: -shape[axis])
        fourier = sorted(by_length[:2])
        if len(long) > 2 and shape[by_length[2]] == shape[by_length[1]]:
            raise ambiguous
    others = [axis for axis in long if axis not in fourier]
    if len(shape) == 4 and fourier == [2, 3]:
        others = [0, 1]  # The order of fastMRI and of `reconstruct`, even with one coil.
    if len(fourier) > 3 or len(others) > 2 or (len(others) == 2 and others[0] > fourier[0]):
        raise ambiguous
    names = dict(zip(fourier, "xyz", strict=False)) | dict(zip(others[::-1], ("coil", "slice"), strict=False))
    return [names.get(axis, "") for axis in range(len(shape))]


def fourier_axes(array: Stored) -> list[int]:
    return [axis for axis, size in enumerate(array.shape) if size >= SHORTEST and _peaks(_profile(array, axis))]


def require_cartesian(array: Stored, names: list[str]) -> None:
    """Spokes or spiral arms stored side by side all pass through the centre, so energy is flat across them."""
    profiles = [_profile(array, axis) for axis, name in enumerate(names) if name in ("x", "y", "z")]
    profiles = [profile[profile > 0] for profile in profiles if np.count_nonzero(profile) >= 2 * SHORTEST]
    flat = any(np.median(profile) > 0.3 * profile.max() for profile in profiles)
    steep = any(np.median(profile) < 0.003 * profile.max() for profile in profiles)
    reason = "its energy peaks along one axis only, as for radial or spiral readouts, so it is not Cartesian k-space"
    require(not (flat and steep), f"{reason}; if it is, {ADVICE}")


def _profile(array: Stored, axis: int) -> np.ndarray:
    """Energy along an axis, near the middle of the others."""
    index = tuple(slice(None) if a == axis else central(n, min(n, 5)) for a, n in enumerate(array.shape))
    values = np.nan_to_num(np.abs(np.moveaxis(array[index], axis, 0)).astype(float), posinf=0)
    return np.square(values / (values.max() or 1)).reshape(len(values), -1).sum(1)


def _peaks(profile: np.ndarray) -> bool:
    offsets = np.abs(np.arange(len(profile)) - len(profile) // 2)
    centred = offsets[profile.argmax()] <= 1 + len(profile) // 16
    sharp = np.sort(profile)[-max(3, len(profile) // 16) :].sum() > 0.5 * profile.sum()
    return bool(centred and sharp and profile[offsets > len(profile) // 4].mean() < 0.02 * profile.max())
