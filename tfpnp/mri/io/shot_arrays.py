"""Frames from an array of k-space and an array of its trajectory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfpnp.errors import InputError, reading, require
from tfpnp.mri.io import cfl
from tfpnp.mri.io.arrays import in_parts
from tfpnp.mri.io.containers import Container, open_container
from tfpnp.mri.io.scan import Slice, check_volume
from tfpnp.mri.io.shots import ShotFrames
from tfpnp.mri.io.stored import Stored
from tfpnp.mri.io.trajectory import as_components, require_finite

TRAJECTORY_NAMES = ("trajectory", "traj", "ktraj", "coord", "coords", "k")
AXIS_NAMES = ("sample", "shot", "coil", "partition", "slice", "contrast", "repetition")
BART_AXES = ("component", "sample", "shot", *cfl.AXES[3:])


@dataclass(frozen=True)
class Named:
    """An array with a name for each axis. Those of length 1 may have none."""

    array: Stored
    names: Sequence[str]

    @property
    def sizes(self) -> dict[str, int]:
        return {name: size for name, size in zip(self.names, self.array.shape, strict=True) if size > 1}


def trajectory_in(container: Container) -> str | None:
    """The name of a container's trajectory. A bare `k`, which may also be k-space, counts only in a file of its own."""
    return next((name for name in container.arrays if _last_word(name) in TRAJECTORY_NAMES[:-1]), None)


def open_trajectory(path: Path) -> Named:
    with reading(path):
        container = open_container(path)
        names = [name for name in container.arrays if _last_word(name) in TRAJECTORY_NAMES] or list(container.arrays)
        require(len(names) == 1, "it is ambiguous which of its variables is the trajectory; name that `trajectory`")
        return name_trajectory(container.arrays[names[0]], container.kind)


def name_trajectory(array: Stored, kind: str) -> Named:
    """The components come last or first, or are real and imaginary parts. Samples run where the radius changes most."""
    if kind == "BART":
        require(array.shape[0] == 3, f"a BART trajectory has 3 rows, but this one has {array.shape[0]}")
        return Named(array, BART_AXES)
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    unknown = f"a trajectory is (shots, samples, 2), but this one has shape {array.shape}"
    require(long and min(array.shape) > 0, unknown)
    values = array.whole()
    require_finite(values)
    names, radius = {}, np.abs(values)
    if not (np.iscomplexobj(values) and values.imag.any()):
        axis = next((axis for axis in (long[-1], long[0]) if array.shape[axis] <= 3), None)
        require(axis is not None and len(long) > 1, unknown)
        assert axis is not None
        names[axis], radius = "component", np.linalg.norm(values, axis=axis, keepdims=True)
        long.remove(axis)
    require(len(long) <= 3, unknown)
    along = max((long[-1], long[0]), key=lambda axis: np.ptp(radius, axis=axis).mean())
    outwards = long if along == long[0] else long[::-1]
    names |= dict(zip(outwards, ("sample", "shot", "repetition"), strict=False))
    return Named(array, [names.get(axis, "") for axis in range(len(array.shape))])


def name_kspace(array: Stored, kind: str, trajectory: Named, axes: str | None) -> Named:
    """Samples and shots are known by the trajectory's sizes. The nearest other axis is coils, the next slices."""
    array = array.pairs_as_complex()
    require(array.holds_complex(), "its values are real, but k-space is complex")
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    if axes:
        given = re.split(r"[,\s]+", axes.strip())
        sound = "sample" in given and set(given) <= set(AXIS_NAMES) and len(set(given)) == len(given)
        require(sound, f"with a trajectory, --axes must have `sample` and no name twice, from: {', '.join(AXIS_NAMES)}")
        fits = len(given) in (len(long), len(array.shape))
        require(fits, f"--axes {axes} names {len(given)} axes, but the shape is {array.shape}")
        names = dict(zip(long if len(given) == len(long) else range(len(given)), given, strict=True))
    elif kind == "BART":
        names = dict(zip([axis for axis in long if axis < 3], ("sample", "shot", "partition"), strict=False))
        names |= {axis: cfl.AXES[axis] for axis in long if axis >= 3}
    else:
        names = _matched(array.shape, long, trajectory.sizes)
    return Named(array, [names.get(axis, "") for axis in range(len(array.shape))])


def array_shot_frames(kspace: Named, trajectory: Named) -> ShotFrames:
    """Planes of a stack become further shots, with their place as a third component."""
    kspace, trajectory = _with_matching_names(kspace, trajectory)
    sizes, own = kspace.sizes, trajectory.sizes
    shared = {"sample", "shot", *own} - {"component"}
    require(all(sizes.get(name) == own.get(name) for name in shared), _mismatch(kspace.array.shape, own))
    require("map" not in sizes, "it has several map sets, so it holds coil maps and not k-space")
    core = ("coil", "partition", "shot", "sample")
    coils, planes, shots, samples = (sizes.get(name, 1) for name in core)
    check_volume((coils, planes, shots, samples))
    stack, read_kspace = in_parts(kspace.array, kspace.names, core)
    own_stack, read_trajectory = in_parts(trajectory.array, trajectory.names, (*core[1:], "component"))

    def read(index: int) -> Slice:
        at = dict(zip(stack, np.unravel_index(index, tuple(stack.values())), strict=True))
        place = [at[name] if size > 1 else 0 for name, size in own_stack.items()]
        points = read_trajectory(int(np.ravel_multi_index(place, tuple(own_stack.values()))))
        points = as_components(points if "component" in own else points[..., 0])
        points = np.broadcast_to(points, (planes, *points.shape[1:]))
        if planes > 1 and not points[..., 2:].any():
            levels = np.broadcast_to(np.arange(planes)[:, None, None, None], (planes, shots, samples, 1))
            points = np.concatenate([points[..., :2], levels], 3)
        return Slice(
            read_kspace(index).reshape(coils, -1, samples), trajectory=points.reshape(planes * shots, samples, -1)
        )

    return ShotFrames(stack, coils, read)


def _with_matching_names(kspace: Named, trajectory: Named) -> tuple[Named, Named]:
    """A trajectory's frames are the one axis of k-space of that length. If it climbs along them, they are planes."""
    for name, size in trajectory.sizes.items():
        if name in ("component", "sample", "shot"):
            continue
        others = [other for other, length in kspace.sizes.items() if length == size]
        others = [other for other in others if other not in ("sample", "shot", "coil")]
        match = name if name in others or not others else others[0]
        new = "partition" if _climbs(trajectory, name) else match
        kspace, trajectory = _renamed(kspace, match, new), _renamed(trajectory, name, new)
    return kspace, trajectory


def _climbs(trajectory: Named, name: str) -> bool:
    if trajectory.sizes.get("component") != 3:
        return False
    index = tuple({name: slice(None), "component": 2}.get(other, 0) for other in trajectory.names)
    return bool(np.ptp(trajectory.array[index].real) > 0)


def _renamed(named: Named, old: str, new: str) -> Named:
    swapped = {old: new, new: old}
    return Named(named.array, [swapped.get(name, name) for name in named.names])


def _matched(shape: tuple[int, ...], long: list[int], own: dict[str, int]) -> dict[int, str]:
    wanted = [name for name in own if name in ("shot", "sample")]
    starts = list(range(len(long) - len(wanted) + 1))
    for order in (wanted, wanted[::-1]):
        for start in starts[::-1] if order[-1] == "sample" else starts:
            found = long[start : start + len(order)]
            if [shape[axis] for axis in found] != [own[name] for name in order]:
                continue
            others = sorted(set(long) - set(found), key=lambda axis: (min(abs(axis - one) for one in found), -axis))
            frames = [size for name, size in own.items() if name not in ("component", *wanted)]
            names = ["coil", "repetition" if frames else "slice"]
            if len(others) == 1 and frames == [shape[others[0]]]:
                names.remove("coil")
            advice = f"name them with --axes, from: {', '.join(AXIS_NAMES)}"
            require(len(others) <= 2, f"the axes of k-space of shape {shape} are ambiguous; {advice}")
            return dict(zip(found, order, strict=True)) | dict(zip(others, names, strict=False))
    raise InputError(_mismatch(shape, own))


def _mismatch(shape: tuple[int, ...], own: dict[str, int]) -> str:
    while len(shape) > 1 and shape[-1] == 1:
        shape = shape[:-1]
    sizes = " × ".join(f"{size} {name}s" for name, size in own.items() if name != "component")
    return f"a trajectory of {sizes} does not fit k-space of shape {shape}"


def _last_word(name: str) -> str:
    return re.split(r"[./]", name.lower())[-1]
