"""Reading images."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image, ImageSequence

from tfpnp.errors import reading, require

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".nii", ".nii.gz", ".npy")
SMALLEST_SIDE = 8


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
    with Image.open(path) as image:
        return np.stack([np.asarray(page.convert("F")) for page in ImageSequence.Iterator(image)]).squeeze()
