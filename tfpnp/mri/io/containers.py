"""Telling a file's format by its content, and finding the wanted array in it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import h5py

from tfpnp.errors import InputError, require
from tfpnp.mri.io import cfl, stored
from tfpnp.mri.io.encoding import Header
from tfpnp.mri.io.header import read_header
from tfpnp.mri.io.stored import Stored

# Other vendors' raw files, by name, and the converter for each.
_VENDORS = {
    r".+\.(raw|lab|sin|cpx|data|list)": ("Philips", "philips_to_ismrmrd"),
    r"p\d+.*\.7|scanarchive.*\.h5": ("GE", "ge_to_ismrmrd"),
    r"fid|ser|rawdata\.job\d+": ("Bruker", "bruker_to_ismrmrd"),
}


@dataclass(frozen=True)
class Container:
    """The last three are HDF5's alone."""

    kind: str
    arrays: dict[str, Stored]
    groups: list[str] = field(default_factory=list)  # Of ISMRMRD acquisitions.
    attributes: list[str] = field(default_factory=list)
    header: Header | None = None


def open_container(path: Path) -> Container:
    has_header = cfl.header_of(path).is_file()
    require(path.is_file() or has_header, "there is no such file")
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(132)
    if start.startswith(b"\x93NUMPY"):
        return Container("NumPy", {"": stored.npy_array(path)})
    if start.startswith(b"PK\x03\x04"):
        return Container("NumPy", stored.npz_arrays(path))
    if start.startswith(b"MATLAB"):
        arrays = stored.hdf5_arrays(path, matlab=True) if h5py.is_hdf5(path) else stored.matlab_arrays(path)
        return Container("MATLAB", arrays)
    advice = vendor_advice(path)
    if start and h5py.is_hdf5(path) and not (advice and path.suffix == ".h5"):  # GE's archives are HDF5 too.
        return _hdf5_container(path)
    if has_header or path.suffix == ".cfl":
        return Container("BART", {"": cfl.cfl_array(path)})
    require(start, "it is empty")
    require(not start.endswith(b"DICM"), "it is a DICOM file, which holds images and not k-space")
    raise InputError(advice or "it is not a fastMRI, ISMRMRD, Siemens twix, BART, MATLAB or NumPy file")


def is_twix(path: Path) -> bool:
    """A measurement starts with its `Config` section. From VD on, a table before it says where."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(24)
        file.seek(min(int.from_bytes(start[16:], "little"), path.stat().st_size))
        return any(part[8:15] == b"Config\0" for part in (start, file.read(15)))


def vendor_advice(path: Path) -> str | None:
    """What to do with a raw file of a vendor whose format is not read. A converted file may have kept its name."""
    for pattern, (vendor, converter) in _VENDORS.items():
        if re.fullmatch(pattern, path.name.lower()) and not (h5py.is_hdf5(path) and _hdf5_container(path).groups):
            return f"it seems to be a raw file of {vendor}'s; convert it to ISMRMRD with {converter}"
    return None


def choose_array(arrays: dict[str, Stored], usual_names: tuple[str, ...], advice: str) -> str:
    """The name of the only array, or of the only one with a usual name, or of the only complex one."""
    names = [name for name, a in arrays.items() if sum(size > 1 for size in a.shape) >= 2 and min(a.shape) > 0]
    require(names, "it holds no array with two axes or more")
    if len(names) > 1:
        names = (
            [name for name in names if re.split(r"[./]", name.lower())[-1] in usual_names]
            or [name for name in names if arrays[name].pairs_as_complex().holds_complex()]
            or names
        )
    require(len(names) == 1, f"it is ambiguous which variable to read, of {', '.join(names)}; {advice}")
    return names[0]


def _hdf5_container(path: Path) -> Container:
    with h5py.File(path, "r") as file:
        return Container(
            kind="HDF5",
            arrays=stored.hdf5_arrays(path),
            groups=[name for name, node in file.items() if isinstance(node, h5py.Group) and "xml" in node],
            attributes=list(file.attrs),
            header=read_header(file["ismrmrd_header"]) if "ismrmrd_header" in file else None,
        )
