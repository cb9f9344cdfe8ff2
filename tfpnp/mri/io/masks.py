"""Reading sampling masks."""

from pathlib import Path

import nibabel
import numpy as np

from tfpnp.data.images import IMAGE_SUFFIXES, read_pixels
from tfpnp.errors import reading, require
from tfpnp.mri.io import cfl
from tfpnp.mri.io.containers import open_container


def read_masks(path: Path, plane: tuple[str, str] = ("x", "y")) -> np.ndarray:
    """Boolean (masks, height, width), with length 1 along an axis of whole lines. Whatever is not zero was sampled.

    An array's axes mean what they mean to `tfpnp.reconstruct`. plane: the axes of the image in a .cfl or NIfTI file.
    """
    with reading(path):
        values = _values(path, plane)
        require(np.isfinite(values).all(), "the mask holds NaN or infinite values")
        require(values.any(), "the mask samples nothing")
        masks = np.atleast_2d(values) != 0
        masks = masks.reshape(-1, *masks.shape[-2:])
        return masks[:1] if (masks == masks[:1]).all() else masks


def read_mask(path: Path) -> np.ndarray:
    """A file's only mask: (height, width), (height, 1) for rows, or (width,) for columns."""
    masks = read_masks(path)
    require(len(masks) == 1, f"{path} holds {len(masks)} different masks, not one")
    return masks[0, 0] if masks.shape[1] == 1 else masks[0]


def _values(path: Path, plane: tuple[str, str]) -> np.ndarray:
    name = path.name.lower()
    if name.endswith((".nii", ".nii.gz")):  # As images are written: height, width, slices.
        values = np.asanyarray(nibabel.load(path).dataobj)  # type: ignore[attr-defined]
        return values.T.swapaxes(-1, -2) if values.ndim > 1 else values
    if name.endswith(IMAGE_SUFFIXES) and not name.endswith(".npy"):
        return read_pixels(path)
    container = open_container(path)
    arrays = container.arrays
    require("mask" in arrays or len(arrays) == 1, f"it holds {', '.join(arrays)}; name the right one `mask`")
    values = arrays.get("mask", next(iter(arrays.values()))).whole()
    if container.kind != "BART":
        return values
    spatial = [name for name, size in zip("xyz", values.shape, strict=False) if size > 1]
    if len(spatial) == 2:  # `bart poisson` writes (1, y, z), whatever the scan's plane.
        plane = (spatial[0], spatial[1])
    return np.moveaxis(values.T, [-1 - cfl.AXES.index(axis) for axis in plane], (-2, -1))
