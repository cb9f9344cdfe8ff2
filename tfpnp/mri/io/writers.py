"""The output formats. Each writes a volume slice by slice, with a record of how it was made, and reads that record."""

import gzip
import io
import json
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import nibabel
import numpy as np
from PIL import Image, PngImagePlugin

from tfpnp.mri.io import cfl, dicom
from tfpnp.mri.io.geometry import LPS_TO_RAS
from tfpnp.mri.io.volume import Volume


def record_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _hdf5(volume: Volume, path: Path) -> None:
    # HDF5 crashes the process if the disk fills while it writes, so it writes to memory.
    content, stack = io.BytesIO(), tuple(volume.stack.values())
    with h5py.File(content, "w") as file:
        name = "reconstruction" if volume.quantity == "magnitude" else volume.quantity
        images = file.create_dataset(name, (*stack, *volume.shape), "f4")
        for index, position in enumerate(np.ndindex(stack)):
            images[position] = volume.real(index)
        file["tfpnp"] = json.dumps(volume.record)
    path.write_bytes(content.getbuffer())


def _hdf5_record(path: Path) -> bytes:
    with h5py.File(path, "r") as file:
        return file["tfpnp"][()]


def _nifti(volume: Volume, path: Path) -> None:
    stack = list(volume.stack.values())[::-1]
    header = nibabel.Nifti1Header()
    header.set_data_dtype(np.float32)
    header.set_data_shape((*volume.shape, *stack))
    if volume.scan.voxel_size:
        header.set_zooms((*volume.scan.voxel_size, *[1] * (len(stack) - 1)))
        header.set_xyzt_units("mm")
    affine = volume.affine()
    if affine is None:
        header["descrip"] = b"orientation unknown: left and right may be swapped"
        if volume.scan.affines is not None:
            message = "its slices are not one even stack, so the NIfTI file has no orientation; --format dcm keeps it"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    else:
        header.set_sform(LPS_TO_RAS @ affine, "scanner")
        header.set_qform(LPS_TO_RAS @ affine, "scanner")
        if not np.allclose(header.get_qform(), header.get_sform(), atol=0.01):  # A qform cannot hold a shear.
            header["qform_code"] = 0
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", json.dumps(volume.record).encode()))
    with gzip.open(path, "wb", compresslevel=1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        header.write_to(file)
        for index in range(len(volume)):
            file.write(volume.real(index).tobytes("F"))


def _nifti_record(path: Path) -> bytes:
    return nibabel.Nifti1Image.from_filename(path).header.extensions[0].get_content()


def _cfl(volume: Volume, path: Path) -> None:
    sizes = volume.stack | {"height": volume.shape[0], "width": volume.shape[1]}
    axes = cfl.axes_for(list(sizes), volume.scan.bart_axes or volume.scan.encoded_axes)
    slowest_first = sorted(sizes, key=lambda name: -cfl.AXES.index(axes[name]))
    # Axes that run faster than the image's own, as a 3-D scan's slices do, are gathered in memory.
    split = min(map(slowest_first.index, ("height", "width")))
    outer, inner = slowest_first[:split], slowest_first[split:]
    gathered = [name for name in inner if name in volume.stack]
    numbers = np.arange(len(volume)).reshape(*volume.stack.values())
    numbers = numbers.transpose([list(volume.stack).index(name) for name in outer + gathered])
    order = [[*gathered, "height", "width"].index(name) for name in inner]
    with path.open("wb") as file:
        for position in np.ndindex(numbers.shape[:split]):
            block = np.stack([volume.image(int(index)) for index in np.ravel(numbers[position])]).astype("<c8")
            file.write(block.reshape(*numbers.shape[split:], *volume.shape).transpose(order).tobytes())
    cfl.header_of(path).write_text(cfl.header_text({axes[name]: size for name, size in sizes.items()}))
    record_beside(path).write_text(json.dumps(volume.record))


def _npy(volume: Volume, path: Path) -> None:
    stack = tuple(size for name, size in volume.stack.items() if size > 1 or name in ("map", "coil"))
    dtype = "<c8" if volume.quantity == "magnitude" else "<f4"
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": stack + volume.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for index in range(len(volume)):
            file.write(volume.image(index).astype(dtype).tobytes())
    record_beside(path).write_text(json.dumps(volume.record))


def _separate_record(path: Path) -> bytes:
    return record_beside(path).read_bytes()


def _png(volume: Volume, path: Path) -> None:
    height, width = volume.shape
    black, white = volume.limits()
    across = math.ceil(math.sqrt(len(volume)))
    mosaic = np.zeros((math.ceil(len(volume) / across), height, across, width), np.uint16)
    for index in range(len(volume)):
        mosaic[index // across, :, index % across] = volume.levels(index, black, white)
    text = PngImagePlugin.PngInfo()
    text.add_text("tfpnp", json.dumps(volume.record | {"black": black, "white": white}))
    Image.fromarray(mosaic.reshape(-1, across * width)).save(path, "PNG", pnginfo=text)


def _png_record(path: Path) -> str:
    with Image.open(path) as image:
        return image.info["tfpnp"]


@dataclass(frozen=True)
class Format:
    """`write` may put further files beside the path."""

    write: Callable[[Volume, Path], None]
    read_record: Callable[[Path], str | bytes]


FORMATS = {
    ".nii.gz": Format(_nifti, _nifti_record),
    ".nii": Format(_nifti, _nifti_record),
    ".dcm": Format(dicom.write_series, dicom.read_record),
    ".h5": Format(_hdf5, _hdf5_record),
    ".cfl": Format(_cfl, _separate_record),
    ".npy": Format(_npy, _separate_record),
    ".png": Format(_png, _png_record),
}
