"""BART's .cfl and .hdr pairs."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from tfpnp.errors import require
from tfpnp.mri.io.stored import Stored, raw_array

AXES = (
    *("x", "y", "z", "coil", "map", "echo", "coefficient", "coefficient2"),
    *("iteration", "shift", "time", "time2", "level", "slice", "average", "batch"),
)
_SYNONYMS = {"contrast": "echo", "repetition": "time", "phase": "time2", "slab": "slice"}
_SPARE = ("coefficient", "coefficient2", "iteration", "shift", "level", "batch", "average", "time2", "time", "echo")


def header_of(path: Path) -> Path:
    """The header of either file of a pair, or of their common name."""
    return path.with_suffix(".hdr") if path.suffix in (".cfl", ".hdr") else path.with_name(f"{path.name}.hdr")


def cfl_array(path: Path) -> Stored:
    """The array with all 16 of BART's axes."""
    header = header_of(path)
    require(header.is_file(), f"its header {header.name} is missing")
    lines = [line.strip() for line in header.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    lines = [line for line in lines if line]
    sections = {line[1:].strip(): after for line, after in pairwise(lines) if line.startswith("#")}
    require("MultiDimensions" not in sections, "it holds several arrays; take one out with `bart multicfl -s`")
    sizes = sections.get("Dimensions", "").split()
    require(sizes and all(size.isdecimal() for size in sizes), f"{header.name} has no sizes after '# Dimensions'")
    shape = [*map(int, sizes), *[1] * len(AXES)]
    require(set(shape[len(AXES) :]) == {1}, f"{header.name} has more than {len(AXES)} axes")
    data = header.parent / sections["Data"] if "Data" in sections else header.with_suffix(".cfl")
    return raw_array(data, np.dtype("<c8"), tuple(shape[: len(AXES)]), fortran=True)


def header_text(sizes: dict[str, int]) -> str:
    return f"# Dimensions\n{' '.join(str(sizes.get(axis, 1)) for axis in AXES)}\n"


def axes_for(names: Sequence[str], known: dict[str, str]) -> dict[str, str]:
    """One of BART's axes for each name: the known one, else the one that means the same, else a spare one."""
    axes = {name: known[name] for name in names if name in known}
    for name in names:
        choices = (_SYNONYMS.get(name, name), *_SPARE)
        axes.setdefault(name, next(axis for axis in choices if axis in AXES and axis not in axes.values()))
    return axes
