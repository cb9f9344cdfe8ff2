"""Reading images."""

from pathlib import Path

import nibabel
import numpy as np
import tifffile
from PIL import Image, ImageSequence

from tfpnp.errors import reading, require

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".nii", ".nii.gz", ".npy")
SMALLEST_SIDE = 8
LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601, as Pillow has it.


def read_images(path: Path) -> np.ndarray:
    """(slices, height, width), float32 or complex64. NIfTI files are sliced along their third axis."""
    with reading(path):
        array = read_pixels(path)
        sound = array.ndim >= 2 and min(array.shape[-2:]) >= SMALLEST_SIDE
        require(sound, f"expected (height, width) or (slices, height, width), but the shape is {array.shape}")
        require(np.isfinite(array).all(), "it holds NaN or infinite values")
        return array.reshape(-1, *array.shape[-2:]).astype(np.complex64 if np.iscomplexobj(array) else np.float32)


def read_pixels(path: Path) -> np.ndarray:
    name = path.name.lower()
    if name.endswith(".npy"):
        return np.load(path, allow_pickle=False).squeeze()
    if name.endswith((".nii", ".nii.gz")):
        return np.asanyarray(nibabel.load(path).dataobj).squeeze().T  # type: ignore[attr-defined]
    if name.endswith((".tif", ".tiff")):
        return _read_tiff(path)
    with Image.open(path) as image:
        return np.stack([np.asarray(page.convert("F")) for page in ImageSequence.Iterator(image)]).squeeze()


def _read_tiff(path: Path) -> np.ndarray:
    """Every page as brightness, whatever its type and photometric interpretation."""
    with tifffile.TiffFile(path) as file:
        return np.concatenate([_brightness(series) for series in file.series]).squeeze()


def _brightness(series: tifffile.TiffPageSeries) -> np.ndarray:
    page, values = series.keyframe, series.asarray()
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        values = page.colormap.T[values] @ LUMA
    elif "S" in series.axes:
        samples = np.moveaxis(values, series.axes.index("S"), -1)
        colours = samples.shape[-1] - len(page.extrasamples)
        require(colours in (1, 3), f"it has {colours} colour channels, but only grey and RGB are read")
        values = samples[..., :3] @ LUMA if colours == 3 else samples[..., 0]
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        white = values.max() if values.dtype.kind == "f" else 2**page.bitspersample - 1
        values = white - values.astype(float)
    return values.reshape(-1, *values.shape[-2:])
