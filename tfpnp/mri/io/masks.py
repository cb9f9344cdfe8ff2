"""Reading sampling masks."""

from pathlib import Path

import numpy as np

from tfpnp.data.images import IMAGE_SUFFIXES, read_pixels
from tfpnp.errors import reading, require
from tfpnp.mri.io.formats import read_array


def read_mask(path: Path) -> np.ndarray:
    """A boolean (height, width) mask, or (width,) for lines. Whatever is not zero was sampled."""
    is_image = path.name.lower().endswith(IMAGE_SUFFIXES)
    values = read_array(path, "mask") if not is_image else None
    with reading(path):
        mask = (read_pixels(path) if values is None else values) != 0
        require(mask.ndim in (1, 2), f"a mask has one or two axes, but the shape is {mask.shape}")
        require(mask.any(), "the mask samples nothing")
        return mask
