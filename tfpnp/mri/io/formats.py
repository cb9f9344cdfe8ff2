"""Opening a scan of any supported format. Arrays follow one set of rules, whichever container holds them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from tfpnp.errors import reading, require
from tfpnp.mri.io import axes as layout
from tfpnp.mri.io import cfl, fastmri, shot_arrays, stored
from tfpnp.mri.io.arrays import array_frames, array_maps
from tfpnp.mri.io.coil_model import are_different_images
from tfpnp.mri.io.containers import Container, choose_array, is_twix, open_container
from tfpnp.mri.io.encoding import Encoding
from tfpnp.mri.io.frames import Frames, scan_of
from tfpnp.mri.io.scan import Scan, sizes_in_words
from tfpnp.mri.io.shots import TrajectoryOptions, shot_scan
from tfpnp.mri.io.stored import Stored

Part = TypeVar("Part")

SCAN_SUFFIXES = (".h5", ".hdf5", ".mrd", ".dat", ".cfl", ".mat", ".npy", ".npz")
KSPACE_NAMES = ("kspace", "k_space", "ksp", "kdata")
MAP_NAMES = ("maps", "smaps", "sens", "mps", "csm")


def open_scan(
    path: Path,
    *,
    variable: str | None = None,
    axes: str | None = None,
    for_scoring: bool = False,
    trajectory: TrajectoryOptions | None = None,
) -> Scan:
    """Read a scan's header, and leave its samples on disk.

    variable: which array, ISMRMRD group or twix measurement of a file with several. axes: the names of an array's axes.
    for_scoring: a fastMRI file is only cropped, as its scoring expects, even where its header asks for finer pixels.
    """
    options = trajectory or TrajectoryOptions()
    with reading(path):
        scan = _open_scan(path, variable, axes, for_scoring, options)
        if not scan.trajectory:
            options.require_unused()
    return replace(scan, read=_naming(path, scan.read), target=scan.target and _naming(path, scan.target))


def open_maps(path: Path, scan: Scan) -> Callable[[int], np.ndarray]:
    """(sets, coils, height, width) for each slice of the scan."""
    with reading(path):
        container = open_container(path)
        array = container.arrays[choose_array(container.arrays, MAP_NAMES, "name the right one `maps`")]
        return _naming(path, array_maps(array.pairs_as_complex(), cfl.AXES if container.kind == "BART" else None, scan))


def holds_kspace(path: Path) -> bool:
    """Whether a file is a raw scan. A .npy file could be images as well, and is k-space if it has an echo."""
    if path.suffix.lower() != ".npy":
        return path.name.lower().endswith((*SCAN_SUFFIXES, ".hdr"))
    with reading(path):
        array = stored.npy_array(path).pairs_as_complex()
        return bool(array.is_complex) and len(layout.fourier_axes(array)) >= 2


def _open_scan(
    path: Path, variable: str | None, axes: str | None, for_scoring: bool, options: TrajectoryOptions
) -> Scan:
    # The libraries of twix and ISMRMRD are slow to import.
    if is_twix(path):
        from tfpnp.mri.io.twix import twix_scan

        return twix_scan(path, variable, options)
    container = open_container(path)
    if container.groups and variable not in container.arrays:
        from tfpnp.mri.io.mrd import ismrmrd_scan

        groups = container.groups
        chosen = variable in groups or (not variable and len(groups) == 1)
        require(chosen, f"it holds the ISMRMRD groups {', '.join(groups)}; choose one with --variable")
        return ismrmrd_scan(path, variable or groups[0], options)
    if options.file or shot_arrays.trajectory_in(container):
        return _shot_array_scan(path, container, variable, axes, options)
    return _array_scan(path, container, variable, axes, for_scoring)


def _array_scan(path: Path, container: Container, variable: str | None, axes: str | None, for_scoring: bool) -> Scan:
    arrays, header = container.arrays, container.header
    encoding = header.encodings[0] if header and header.encodings else Encoding()
    encoding.require_cartesian()
    variable = _kspace_name(arrays, variable)
    is_fastmri = variable == "kspace" and fastmri.is_marked(container)
    array, names = _with_names(arrays[variable], axes, container.kind, is_fastmri)
    sizes = {name: size for name, size in zip(names, array.shape, strict=True) if size > 1}
    kind = "fastMRI" if is_fastmri else f"{container.kind} {variable}".strip()

    frames = array_frames(array, names, arrays.get("calibration_data") if is_fastmri else None)
    framing, target = None, None
    if not (axes or is_fastmri or container.kind == "BART"):
        _require_coils(array, names, frames)
    if is_fastmri and len(frames.grid) == 2:
        target = fastmri.target(arrays, frames)
        framing = fastmri.framing(encoding, frames, target, for_scoring)
        frames = fastmri.with_mask(frames, arrays, encoding)
    elif variable == "kspace":
        frames = fastmri.with_line_mask(frames, arrays)
    scan = scan_of(path, frames, encoding, f"{kind}, {sizes_in_words(sizes)}", framing)
    return replace(
        scan,
        target=(lambda index: target[index,]) if target else None,
        bart_axes=_bart_axes(scan, names) if container.kind == "BART" else {},
        details=header.details if header else scan.details,
    )


def _shot_array_scan(
    path: Path, container: Container, variable: str | None, axes: str | None, options: TrajectoryOptions
) -> Scan:
    """A `shape` beside the samples is the image's, unless the user gives another."""
    arrays, own = dict(container.arrays), shot_arrays.trajectory_in(container)
    stored_trajectory = arrays.pop(own) if own else None
    if options.file:
        trajectory = shot_arrays.open_trajectory(options.file)
    else:
        assert stored_trajectory
        trajectory = shot_arrays.name_trajectory(stored_trajectory, container.kind)
    if "shape" in arrays and not options.shape:
        options = replace(options, shape=arrays["shape"].whole().ravel().astype(int).tolist())
    variable = _kspace_name(arrays, variable)
    kspace = shot_arrays.name_kspace(arrays[variable], container.kind, trajectory, axes)
    layout = f"{f'{container.kind} {variable}'.strip()}, {sizes_in_words(kspace.sizes)}"
    return shot_scan(path, shot_arrays.array_shot_frames(kspace, trajectory), layout, options)


def _kspace_name(arrays: dict[str, Stored], variable: str | None) -> str:
    if not variable or "" in arrays:
        variable = choose_array(arrays, KSPACE_NAMES, "choose one with --variable")
    require(variable in arrays, f"it has no variable {variable!r}, only: {', '.join(arrays)}")
    return variable


def _with_names(array: Stored, axes: str | None, kind: str, is_fastmri: bool) -> tuple[Stored, list[str]]:
    """The user's names come first, then the format's own, and a guess last."""
    require(min(array.shape) > 0, f"there are no samples: its shape is {array.shape}")
    array, names = layout.name_axes(array, axes) if axes else (array.pairs_as_complex(), [])
    advice = (
        "if it holds real and imaginary parts, name their axis `part` in --axes, or `coil` if they take turns there"
    )
    require(array.holds_complex(), f"its values are real, but k-space is complex; {advice}")
    if names:
        return array, names
    if kind == "BART":
        layout.require_all_fourier(array, list(cfl.AXES))
        return array, list(cfl.AXES)
    return array, fastmri.axes(array.shape) if is_fastmri else layout.guess_axes(array)


def _require_coils(array: Stored, names: list[str], frames: Frames) -> None:
    """Slices that were guessed to be coils would be blended into one. Arrays with no echo are refused later."""
    if frames.coils > 1 and len(frames.grid) == 2 and len(layout.fourier_axes(array)) >= 2:
        guess = ",".join(name for name, size in zip(names, array.shape, strict=True) if size > 1)
        other = ",".join({"coil": "slice", "slice": "coil"}.get(name, name) for name in guess.split(","))
        require(
            not are_different_images(frames.read(frames.stack["slice"] // 2).kspace),
            f"its axis of length {frames.coils} seems to hold different images, not coils; "
            f"give --axes {other}, or --axes {guess} if they are coils",
        )


def _bart_axes(scan: Scan, names: list[str]) -> dict[str, str]:
    stored_at = dict(zip(names, cfl.AXES, strict=True))
    own_names = {name: name for name in (*scan.stack, "coil")} | {"slab": "slice"} | scan.encoded_axes
    return {name: stored_at[own] for name, own in own_names.items() if own in stored_at}


def _naming(path: Path, read: Callable[[int], Part]) -> Callable[[int], Part]:
    def read_or_name(index: int) -> Part:
        with reading(path):
            return read(index)

    return read_or_name
