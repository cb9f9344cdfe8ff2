"""Telling what the axes of a k-space array are, where its format does not say."""

import re

import numpy as np

from tfpnp.errors import InputError, require
from tfpnp.mri.io.scan import MAX_SIDE
from tfpnp.mri.io.stored import Stored

FOURIER = ("x", "y", "z")
NAMES = (*FOURIER, "coil", "slice", "contrast", "repetition", "average", "part")
ADVICE = f"name the axes with --axes, such as --axes x,y,slice,coil (names: {', '.join(NAMES)})"
SHORTEST = 8
REACH = 3  # Samples to each side of the peak.


def name_axes(array: Stored, text: str) -> tuple[Stored, list[str]]:
    """The array as a complex one, and the user's name for each of its axes. Those of length 1 may have none."""
    names = re.split(r"[,\s]+", text.strip())
    sound = set(names) <= set(NAMES) and len(set(names)) == len(names) and len(set(FOURIER) & set(names)) >= 2
    require(sound, f"--axes {text} must have two of x, y and z, and no name twice, from: {', '.join(NAMES)}")
    if "part" not in names and len(names) not in (len(array.shape), sum(size > 1 for size in array.shape)):
        array = array.pairs_as_complex()
    if len(names) != len(array.shape):
        long = [size > 1 for size in array.shape]
        require(len(names) == sum(long), f"--axes {text} names {len(names)} axes, but the shape is {array.shape}")
        names = [names.pop(0) if is_long else "" for is_long in long]
    if "part" in names:
        axis = names.index("part")
        require(array.shape[axis] == 2 and not array.holds_complex(), "`part` is for a real array's axis of length 2")
        return array.parts_as_complex(axis), names[:axis] + names[axis + 1 :]
    if names[-1] == "coil" and array.shape[-1] % 2 == 0 and not array.holds_complex():
        return array.turns_as_complex(), names
    return array, names


def guess_axes(array: Stored) -> list[str]:
    """Fourier axes are known by their echo, or failing that by their length.

    One other axis is the coils. Two are slices and coils, in that order, unless both come last.
    """
    shape = array.shape
    long = [axis for axis, size in enumerate(shape) if size > 1]
    require(len(long) >= 2, f"k-space needs two axes, but the shape is {shape}")
    profiles = _profiles(array)
    fourier = [axis for axis in long if _has_echo(profiles[axis])]
    doubt = f"the layout of shape {shape} is ambiguous; {ADVICE}"
    shortest = min(long, key=lambda axis: shape[axis])
    if shortest in fourier and not _peaks_in_the_middle(profiles[shortest]) and len(long) > 2:
        fourier.remove(shortest)  # A few neighbouring coils may hold most of the signal.
    if len(fourier) < 2:
        doubt = f"its energy does not peak along two axes, as that of Cartesian k-space does; if it is that, {doubt}"
        by_length = sorted(long, key=lambda axis: -shape[axis])
        fourier = sorted(by_length[:2])
        require(max(shape) <= MAX_SIDE and (len(long) == 2 or shape[by_length[1]] > shape[by_length[2]]), doubt)
    others = [axis for axis in long if axis not in fourier]
    if len(shape) == 4 and fourier == [2, 3]:
        others = [0, 1]  # The order of `reconstruct`, even with one coil.
    if len(fourier) > 3 or len(others) > 2 or (len(others) == 2 and others[0] > fourier[0]):
        raise InputError(doubt)
    names = dict(zip(fourier, FOURIER, strict=False)) | dict(zip(others[::-1], ("coil", "slice"), strict=False))
    return [names.get(axis, "") for axis in range(len(shape))]


def require_all_fourier(array: Stored, names: list[str]) -> None:
    """BART's three spatial axes do not say whether one of them has been transformed already, or holds slices."""
    spatial = [axis for axis, name in enumerate(names) if name in FOURIER and array.shape[axis] > 1]
    if len(spatial) < 3:
        return
    profiles = _profiles(array)
    without_echo = [axis for axis in spatial if not _has_echo(profiles[axis])]
    if len(without_echo) != 1:
        return
    (axis,) = without_echo
    is_flat = (profiles[axis] > 0.3).sum() > max(1, array.shape[axis] / 4)
    if is_flat or array.shape[axis] >= 2 * SHORTEST:  # A short Fourier axis has no room for a sharp echo.
        as_stored = [name for name, size in zip(names, array.shape, strict=True) if size > 1]
        as_slices = ["slice" if name == names[axis] else name for name in as_stored]
        raise InputError(
            f"it has no echo along {names[axis]}; give --axes {','.join(as_slices)} if that axis holds slices, "
            f"or else --axes {','.join(as_stored)}"
        )


def fourier_axes(array: Stored) -> list[int]:
    return [axis for axis, profile in enumerate(_profiles(array)) if _has_echo(profile)]


def _profiles(array: Stored) -> list[np.ndarray]:
    """For each axis, the energy along it close to the array's peak, which is found by climbing from the middle.

    Only a few lines are read, however large the array is.
    """
    shape = array.shape
    peak = [size // 2 for size in shape]
    profiles = [np.zeros(size) for size in shape]
    for axis in 2 * sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        window = [slice(max(0, at - REACH), at + REACH + 1) for at in peak]
        window[axis] = slice(None)
        values = np.nan_to_num(np.abs(array[tuple(window)]).astype(float), posinf=0)
        highest = np.moveaxis(values, axis, 0).reshape(shape[axis], -1).max(1)
        if highest.any():
            profiles[axis] = np.square(highest / highest.max())
            peak[axis] = int(highest.argmax())
    return profiles


def _has_echo(profile: np.ndarray) -> bool:
    """A sharp peak that falls away on its flanks, wherever it is. One strong coil among weak ones has no flanks."""
    size = len(profile)
    distance = np.abs((np.arange(size) - profile.argmax() + size // 2) % size - size // 2)
    near = distance <= max(1, size // 16)
    flanks = profile[near & (distance > 0) & (profile > 0)]
    far = profile[(distance > size // 4) & (profile > 0)]
    if size < SHORTEST or not profile.any():
        return False
    floor = np.median(far) if far.size else 0
    sharp = floor < 0.02 and (profile[near] - floor).sum() > 0.5 * (profile - floor).sum()
    return bool(sharp and (not flanks.size or flanks.max() > 2 * floor))


def _peaks_in_the_middle(profile: np.ndarray) -> bool:
    return bool(abs(profile.argmax() - len(profile) // 2) <= 1 + len(profile) // 16)
