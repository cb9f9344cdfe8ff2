"""Opening a file of any supported format, told apart by content."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np

from tfpnp.errors import InputError, reading, require
from tfpnp.mri.io import axes as layout
from tfpnp.mri.io import cfl, stored
from tfpnp.mri.io.arrays import array_maps, array_scan
from tfpnp.mri.io.fastmri import fastmri_scan
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.io.stored import Stored

Part = TypeVar("Part")

SCAN_SUFFIXES = (".h5", ".hdf5", ".mrd", ".cfl", ".mat", ".npy", ".npz")
KSPACE_NAMES = ("kspace", "k_space", "ksp", "kdata")
MAP_NAMES = ("maps", "smaps", "sens", "mps", "csm")


def open_scan(path: Path, *, variable: str | None = None, axes: str | None = None) -> Scan:
    """Read a scan's header, and leave its samples on disk.

    variable: which array or ISMRMRD group of a file with several. axes: the names of a bare array's axes.
    """
    with reading(path):
        scan = _open_scan(path, variable, axes)
    return replace(scan, read=_naming(path, scan.read), target=scan.target and _naming(path, scan.target))


def open_maps(path: Path, scan: Scan) -> Callable[[int], np.ndarray]:
    """(sets, coils, height, width) for each slice of the scan."""
    with reading(path):
        kind, arrays = _arrays(path)
        array = _choose(arrays, MAP_NAMES, "name the right one `maps`")
        return _naming(path, array_maps(array, cfl.AXES if kind == "cfl" else None, scan))


def read_array(path: Path, name: str) -> np.ndarray:
    """A file's only array, or the one with this name."""
    with reading(path):
        _, arrays = _arrays(path)
        require(name in arrays or len(arrays) == 1, f"it holds {', '.join(arrays)}; name the right one `{name}`")
        return arrays.get(name, next(iter(arrays.values()))).whole().squeeze()


def holds_kspace(path: Path) -> bool:
    """Whether a file is a raw scan. A .npy file could be images as well, and is k-space if it peaks at the centre."""
    if path.suffix.lower() != ".npy":
        return path.name.lower().endswith((*SCAN_SUFFIXES, ".hdr"))
    with reading(path):
        array = stored.npy_array(path).pairs_as_complex()
        return bool(array.is_complex) and len(layout.fourier_axes(array)) >= 2


def _open_scan(path: Path, variable: str | None, axes: str | None) -> Scan:
    kind, arrays = _arrays(path)
    if kind == "hdf5":
        with h5py.File(path, "r") as file:
            groups = [name for name, node in file.items() if isinstance(node, h5py.Group) and "xml" in node]
        if groups and variable not in arrays:
            from tfpnp.mri.io.acquisitions import ismrmrd_scan  # Its library is slow to import.

            chosen = variable in groups or (not variable and len(groups) == 1)
            require(chosen, f"it holds the ISMRMRD groups {', '.join(groups)}; choose one with --variable")
            return ismrmrd_scan(path, variable or groups[0])
        if "kspace" in arrays and len(arrays["kspace"].shape) > 2 and variable in (None, "kspace") and not axes:
            return fastmri_scan(path, arrays)
    if variable and kind not in ("npy", "cfl"):
        require(variable in arrays, f"it has no variable {variable!r}, only: {', '.join(arrays)}")
        arrays = {variable: arrays[variable]}
    array = _choose(arrays, KSPACE_NAMES, "choose one with --variable")
    require(array.holds_complex(), "its values are real, but k-space is complex")
    if axes:
        return array_scan(path, array, layout.parse_axes(axes, array.shape))
    names = list(cfl.AXES) if kind == "cfl" else layout.guess_axes(array)
    scan = array_scan(path, array, names)
    layout.require_cartesian(array, names)
    return scan


def _arrays(path: Path) -> tuple[str, dict[str, Stored]]:
    has_header = cfl.header_of(path).is_file()
    require(path.is_file() or has_header, "there is no such file")
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(8)
    if start.startswith(b"\x93NUMPY"):
        return "npy", {"": stored.npy_array(path)}
    if start.startswith(b"PK\x03\x04"):
        return "npz", stored.npz_arrays(path)
    if start.startswith(b"MATLAB"):
        return "matlab", stored.hdf5_arrays(path, matlab=True) if h5py.is_hdf5(path) else stored.matlab_arrays(path)
    if start and h5py.is_hdf5(path):
        return "hdf5", stored.hdf5_arrays(path)
    if has_header or path.suffix == ".cfl":
        return "cfl", {"": cfl.cfl_array(path)}
    raise InputError("it is not a fastMRI, ISMRMRD, BART, MATLAB or NumPy file" if start else "it is empty")


def _choose(arrays: dict[str, Stored], usual_names: tuple[str, ...], advice: str) -> Stored:
    """The only array, or the only one with a usual name, or the only complex one with two axes or more."""
    candidates = {name: a for name, a in arrays.items() if sum(size > 1 for size in a.shape) >= 2 and min(a.shape) > 0}
    require(candidates, "it holds no array with two axes or more")
    if len(candidates) > 1:
        named = {name: array for name, array in candidates.items() if name.lower() in usual_names}
        candidates = (
            named or {n: a for n, a in candidates.items() if a.pairs_as_complex().holds_complex()} or candidates
        )
    require(len(candidates) == 1, f"it is ambiguous which variable to read, of {', '.join(candidates)}; {advice}")
    return next(iter(candidates.values())).pairs_as_complex()


def _naming(path: Path, read: Callable[[int], Part]) -> Callable[[int], Part]:
    def read_or_name(index: int) -> Part:
        with reading(path):
            return read(index)

    return read_or_name
