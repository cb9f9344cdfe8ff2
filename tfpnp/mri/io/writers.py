"""Writing reconstructions, slice by slice."""

import gzip
import json
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import nibabel
import numpy as np
from PIL import Image, PngImagePlugin

from tfpnp import storage
from tfpnp.errors import InputError, require
from tfpnp.mri.io import cfl


@dataclass(frozen=True)
class Volume:
    """slices: yields complex (height, width) images, anew on each call. stack and voxel_size: as in `Scan`."""

    slices: Callable[[], Iterator[np.ndarray]]
    stack: dict[str, int]
    shape: tuple[int, ...]
    voxel_size: tuple[float, float, float] | None
    record: dict[str, Any]


def files_of(path: Path) -> list[Path]:
    """Every file that writing to this path makes, the image itself first."""
    suffix = _suffix(path)
    extra = {".cfl": [path.with_suffix(".hdr")]}.get(suffix, [])
    return [path, *extra, *([path.with_name(f"{path.name}.json")] if suffix in (".cfl", ".npy") else [])]


def require_free(path: Path, overwrite: bool) -> None:
    for file in files_of(path):
        require(not file.is_dir(), f"{file} is a folder")
        require(overwrite or not file.exists(), f"{file} exists; give --overwrite to replace it")


def write_volume(path: Path, volume: Volume, *, overwrite: bool = False) -> None:
    """All files appear only once all are whole."""
    with ExitStack() as stack:
        WRITERS[_suffix(path)](volume, *(stack.enter_context(storage.atomic(file)) for file in files_of(path)))
        require_free(path, overwrite)


def _suffix(path: Path) -> str:
    for suffix in WRITERS:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"cannot tell the format of {path} from its name; end it with one of: {', '.join(WRITERS)}")


def _hdf5(volume: Volume, path: Path) -> None:
    stack = tuple(volume.stack.values())
    with h5py.File(path, "w") as file:
        images = file.create_dataset("reconstruction", (*stack, *volume.shape), np.float32)
        for index, image in zip(np.ndindex(stack), volume.slices(), strict=True):
            images[index] = np.abs(image)
        file["tfpnp"] = json.dumps(volume.record)


def _nifti(volume: Volume, path: Path) -> None:
    stack = list(volume.stack.values())[::-1]
    header = nibabel.Nifti1Header()
    header.set_data_dtype(np.float32)
    header.set_data_shape((*volume.shape, *stack))
    if volume.voxel_size:
        header.set_zooms((*volume.voxel_size, *[1] * (len(stack) - 1)))
        header.set_xyzt_units("mm")
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", json.dumps(volume.record).encode()))
    with gzip.open(path, "wb", compresslevel=1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        header.write_to(file)
        for image in volume.slices():
            file.write(np.abs(image).tobytes("F"))


def _cfl(volume: Volume, path: Path, header: Path, record: Path) -> None:
    # BART's slice axis comes after its echo and time axes, whereas slices come first here.
    count, inner = volume.stack["slice"], math.prod(volume.stack.values()) // volume.stack["slice"]
    with path.open("wb") as file:
        for index, image in enumerate(volume.slices()):
            file.seek((index % count * inner + index // count) * image.nbytes)
            file.write(image.astype("<c8").tobytes("F"))
    others = ("time2", "time", "coefficient2", "coefficient", "echo")
    names = [name for name in volume.stack if name != "slice"]
    usual = [{"contrast": "echo", "repetition": "time", "phase": "time2"}.get(name, name) for name in names]
    in_order = usual == [name for name in others if name in usual]
    sizes = dict(zip(usual, map(volume.stack.get, names), strict=True)) if in_order else {"time": inner}
    header.write_text(cfl.header_text({"x": volume.shape[0], "y": volume.shape[1], "slice": count, **sizes}))  # type: ignore[dict-item]
    record.write_text(json.dumps(volume.record))


def _npy(volume: Volume, path: Path, record: Path) -> None:
    stack = tuple(size for size in volume.stack.values() if size > 1)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<c8", "fortran_order": False, "shape": stack + volume.shape}
        )
        for image in volume.slices():
            file.write(image.astype("<c8").tobytes())
    record.write_text(json.dumps(volume.record))


def _png(volume: Volume, path: Path) -> None:
    count, (height, width) = math.prod(volume.stack.values()), volume.shape
    across, white = math.ceil(math.sqrt(count)), max(float(np.abs(image).max()) for image in volume.slices())
    mosaic = np.zeros((math.ceil(count / across), height, across, width), np.uint16)
    for index, image in enumerate(volume.slices()):
        mosaic[index // across, :, index % across] = np.rint(np.abs(image) / (white or 1) * 65535)
    text = PngImagePlugin.PngInfo()
    text.add_text("tfpnp", json.dumps(volume.record | {"white": white}))
    Image.fromarray(mosaic.reshape(-1, across * width)).save(path, "PNG", pnginfo=text)


WRITERS: dict[str, Callable[..., None]] = {
    ".nii.gz": _nifti,
    ".nii": _nifti,
    ".h5": _hdf5,
    ".cfl": _cfl,
    ".npy": _npy,
    ".png": _png,
}
