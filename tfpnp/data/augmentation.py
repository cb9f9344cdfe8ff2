"""Resizing images, and varying them for training."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tfpnp.physics.random import smooth_field


def vary(image: Tensor, crop: int | None, rng: Generator) -> Tensor:
    """The image flipped and turned, with another contrast and shading, and cropped. The peak stays 1."""
    image = image.flip([axis for axis in (0, 1) if rng.random() < 0.5])
    if image.shape[0] == image.shape[1] and rng.random() < 0.5:
        image = image.T
    if crop:
        image = F.pad(image, (0, max(0, crop - image.shape[1]), 0, max(0, crop - image.shape[0])))
        image = image[random_window(image.abs(), crop, rng)]
    shading = (rng.uniform(0, 0.5) * smooth_field((image.shape[0], image.shape[1]), 4, rng)).exp()
    image = image.sgn() * image.abs() ** rng.uniform(0.7, 1.8) * shading
    return (image / image.abs().max()).contiguous()


def fit(image: Tensor, side: int) -> Tensor:
    """The image padded to a square, and resized without aliasing."""
    if image.shape == (side, side):
        return image
    if image.is_complex():
        return torch.complex(fit(image.real, side), fit(image.imag, side))
    rows, columns = (max(image.shape) - length for length in image.shape)
    square = F.pad(image, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))
    resized = F.interpolate(square[None, None], (side, side), mode="bicubic", antialias=True)[0, 0]
    return resized.clamp_min(float(square.min()))


def random_window(magnitude: Tensor, side: int, rng: Generator) -> tuple[slice, ...]:
    """Rows and columns about a pixel drawn by brightness, so that the window is never empty."""
    weights = magnitude.flatten().double().cumsum(0).numpy()
    centre = divmod(int(np.searchsorted(weights, rng.random() * weights[-1])), magnitude.shape[1])
    starts = (max(min(c - side // 2, length - side), 0) for c, length in zip(centre, magnitude.shape, strict=True))
    return tuple(slice(start, start + side) for start in starts)
