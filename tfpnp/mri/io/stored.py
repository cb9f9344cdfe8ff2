"""Arrays in files, read in parts. Each read opens the file anew, so nothing stays open or mapped."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from tfpnp.errors import require
from tfpnp.mri.io.scan import check_volume

Index = tuple[Any, ...]
Loaded = TypeVar("Loaded")

COMPLEX_FIELDS = (("real", "imag"), ("re", "im"))


@dataclass(frozen=True)
class Stored:
    """`read` takes an integer or a slice for every axis. is_complex is None where only reading can tell."""

    shape: tuple[int, ...]
    is_complex: bool | None
    read: Callable[[Index], np.ndarray]

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.read((*index, *[slice(None)] * (len(self.shape) - len(index))))

    def whole(self) -> np.ndarray:
        check_volume(self.shape)
        return self[()]

    def holds_complex(self) -> bool:
        return np.iscomplexobj(self[(0,) * len(self.shape)]) if self.is_complex is None else self.is_complex

    def pairs_as_complex(self) -> "Stored":
        """A real array whose last axis holds real and imaginary parts, as complex. Others stay as they are."""
        if len(self.shape) < 3 or self.shape[-1] != 2 or self.holds_complex():
            return self
        return self.parts_as_complex(len(self.shape) - 1)

    def parts_as_complex(self, axis: int) -> "Stored":
        """Without an axis of length 2 that holds the real and the imaginary part."""

        def read(index: Index) -> np.ndarray:
            real, imaginary = (self[*index[:axis], part, *index[axis:]] for part in (0, 1))
            return real + 1j * imaginary

        return Stored(self.shape[:axis] + self.shape[axis + 1 :], True, read)

    def turns_as_complex(self) -> "Stored":
        """With a last axis half as long, from one on which real and imaginary parts take turns."""

        def read(index: Index) -> np.ndarray:
            values = self[index[:-1]]
            return (values[..., 0::2] + 1j * values[..., 1::2])[..., index[-1]]

        return Stored((*self.shape[:-1], self.shape[-1] // 2), True, read)


def raw_array(path: Path, dtype: np.dtype, shape: tuple[int, ...], *, offset: int = 0, fortran: bool) -> Stored:
    expected, found = offset + math.prod(shape) * dtype.itemsize, path.stat().st_size
    problem = "is cut off" if found < expected else "does not match its header"
    require(found == expected, f"{path.name} {problem}: it has {found} bytes, but shape {shape} needs {expected}")

    def read(index: Index) -> np.ndarray:
        return np.array(np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C")[index])

    return Stored(shape, dtype.kind == "c", read)


def npy_array(path: Path) -> Stored:
    with path.open("rb") as file:
        shape, fortran, dtype = _npy_header(file)
        require(dtype.kind in "biufc", f"it holds {dtype} values, not numbers")
        return raw_array(path, dtype, shape, offset=file.tell(), fortran=fortran)


def npz_arrays(path: Path) -> dict[str, Stored]:
    def load(name: str) -> np.ndarray:
        with np.load(path, allow_pickle=False) as archive:
            return archive[name]

    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                shape, _, dtype = _npy_header(file)
            if dtype.kind in "biufc":
                name = member.removesuffix(".npy")
                arrays[name] = _in_memory(shape, dtype.kind == "c", load, name)
    return arrays


def matlab_arrays(path: Path) -> dict[str, Stored]:
    """The numeric arrays of a MATLAB file from before version 7.3, those inside structs and cells too."""
    from scipy.io import loadmat, whosmat

    def load(name: str) -> np.ndarray:
        variable = re.split(r"[.({]", name)[0]
        return dict(_members(variable, loadmat(path, variable_names=[variable])[variable]))[name]

    arrays = {}
    for variable, shape, kind in whosmat(path):
        if kind in ("struct", "cell"):
            for name, array in _members(variable, loadmat(path, variable_names=[variable])[variable]):
                arrays[name] = _in_memory(array.shape, array.dtype.kind == "c", load, name)
        elif kind.startswith(("double", "single", "logical", "int", "uint")):
            arrays[variable] = _in_memory(shape, None, load, variable)
    return arrays


def _members(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """Each numeric array in a value, under the name that MATLAB would give it."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "biufc":
        yield name, value
    elif value.dtype.names:
        for number, struct in enumerate(value.ravel("F"), 1):
            for field in value.dtype.names:
                yield from _members(f"{name}({number}).{field}" if value.size > 1 else f"{name}.{field}", struct[field])
    elif value.dtype == object:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _members(f"{name}{{{number}}}", cell)


def hdf5_arrays(path: Path, *, matlab: bool = False) -> dict[str, Stored]:
    """Every numeric dataset. MATLAB 7.3 stores the axes in reverse."""
    arrays = {}

    def reader(name: str) -> Callable[[Index], np.ndarray]:
        def read(index: Index) -> np.ndarray:
            with h5py.File(path, "r") as file:
                values = np.asarray(file[name][index[::-1] if matlab else index])
            if values.dtype.names:
                real, imaginary = (values[field] for field in values.dtype.names)
                values = real + 1j * imaginary
            return values.T if matlab else values

        return read

    def visit(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset) and node.shape and not name.startswith("#"):
            is_complex = node.dtype.kind == "c" or node.dtype.names in COMPLEX_FIELDS
            if is_complex or node.dtype.kind in "biuf":
                shape = node.shape[::-1] if matlab else node.shape
                arrays[name.replace("/", ".") if matlab else name] = Stored(shape, is_complex, reader(name))

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return arrays


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)


def _in_memory(shape: tuple[int, ...], is_complex: bool | None, load: Callable[[str], np.ndarray], name: str) -> Stored:
    def read(index: Index) -> np.ndarray:
        check_volume(shape)
        return recently_loaded(load, name)[index].copy()

    return Stored(tuple(shape), is_complex, read)


@lru_cache(maxsize=3)
def recently_loaded(load: Callable[[Any], Loaded], key: str | int) -> Loaded:
    """For volumes that can only be read whole. One small cache serves all files, so a dataset never fills memory."""
    return load(key)
