"""Frames and coil maps from arrays with named axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfpnp.errors import InputError, require
from tfpnp.mri.io.averages import mean_of
from tfpnp.mri.io.axes import FOURIER
from tfpnp.mri.io.frames import Frames
from tfpnp.mri.io.scan import Scan, Slice, check_volume
from tfpnp.mri.io.stored import Stored
from tfpnp.transforms.fourier import central

_MAP_ORDERS = (
    *("coil x y", "x y coil", "slice coil x y", "slice x y coil", "x y slice coil", "x y coil slice"),
    *("map coil x y", "slice map coil x y"),
)


def array_frames(array: Stored, names: Sequence[str], calibration: Stored | None = None) -> Frames:
    """calibration: (slices, coils, x, central lines), a scan of its own for the coil maps."""
    sizes = dict(zip(names, array.shape, strict=True))
    require(sizes.get("map", 1) == 1, "it has several map sets, so it holds coil maps and not k-space")
    grid = {name: sizes[name] for name in _fourier(sizes)}
    check_volume([sizes.get(name, 1) for name in ("average", "coil", *grid)])
    stack, read = in_parts(array, names, ("average", "coil", *grid))
    slices, coils = stack["slice"], sizes.get("coil", 1)
    *readout, width = grid.values()
    if calibration:
        fits = calibration.shape[:-1] == (slices, coils, *readout) and calibration.shape[-1] <= width
        require(fits, f"its calibration scan of shape {calibration.shape} does not fit its k-space")

    def read_frame(index: int) -> Slice:
        reference = None
        if calibration:
            reference = np.zeros((coils, *grid.values()), np.complex64)
            reference[..., central(width, calibration.shape[-1])] = calibration[index % slices,]
        return Slice(mean_of(read(index), reference=reference), reference=reference)

    return Frames(stack, coils, grid, read_frame)


def array_maps(array: Stored, names: Sequence[str] | None, scan: Scan) -> Callable[[int], np.ndarray]:
    """(sets, coils, height, width) for each slice of a scan. Axes with no names are matched with the scan's."""
    names = names or _match_maps(array.shape, scan)
    fourier = _fourier(dict(zip(names, array.shape, strict=True)))
    stack, read = in_parts(array, names, ("map", "coil", *fourier[-2:]))
    count = math.prod(stack.values())
    require(
        count in (1, scan.stack["slice"], len(scan)), f"it has maps for {count} slices, but the scan has {len(scan)}"
    )
    return lambda index: read(index % count)


def _fourier(sizes: dict[str, int]) -> list[str]:
    fourier = [name for name in FOURIER if sizes.get(name, 1) > 1]
    require(len(fourier) >= 2, f"k-space needs two axes, but the sizes are {[n for n in sizes.values() if n > 1]}")
    return fourier


def in_parts(array: Stored, names: Sequence[str], core: Sequence[str]) -> tuple[dict[str, int], Callable]:
    """The other axes as a stack, and a function from a flat index in it to an array with exactly the core axes."""
    others = {name: size for name, size in zip(names, array.shape, strict=True) if name not in core and size > 1}
    stack = {name: size for name, size in reversed(others.items()) if name != "slice"} | {
        "slice": others.get("slice", 1)
    }
    present = [name for name in names if name in core]
    order = present + [name for name in core if name not in present]

    def read(index: int) -> np.ndarray:
        at = dict(zip(stack, map(int, np.unravel_index(index, tuple(stack.values()))), strict=True))
        part = array[tuple(slice(None) if name in core else at.get(name, 0) for name in names)]
        return part.reshape(*part.shape, *[1] * (len(core) - len(present))).transpose([order.index(n) for n in core])

    return stack, read


def _match_maps(shape: tuple[int, ...], scan: Scan) -> list[str]:
    height, width = scan.framing.encoded
    wanted = {"map": 2, "slice": len(scan), "coil": scan.coils, "x": height, "y": width}
    for order in _MAP_ORDERS:
        names = [name for name in order.split() if wanted[name] > 1]
        if [wanted[name] for name in names] == [size for size in shape if size > 1]:
            return [names.pop(0) if size > 1 else "" for size in shape]
    raise InputError(f"maps of shape {shape} do not fit {len(scan)} slices of {scan.coils} coils × {height} × {width}")
