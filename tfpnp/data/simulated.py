"""Simulated scans of images."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.conditions import Conditions
from tfpnp.data.examples import Examples
from tfpnp.data.items import Item
from tfpnp.data.settings import DataSettings
from tfpnp.physics.operators import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.physics.simulation import coil_maps, complex_noise, smooth_field, smooth_phase


@dataclass(frozen=True)
class ImageItem(Item):
    """image: (height, width) with a peak of 1. A complex image keeps its own phase."""

    image: Tensor

    def measure(self, conditions: Conditions, settings: DataSettings, rng: Generator, *, training: bool) -> Examples:
        image = vary(self.image, settings.crop, rng) if training else self.image
        shape = (image.shape[0], image.shape[1])
        truth = image.abs()
        if conditions.real:
            image = truth.to(torch.complex64)
        elif not image.is_complex():
            image = image * smooth_phase(shape, rng)
        maps = coil_maps(shape, conditions.coils, rng)[None, None] if conditions.coils > 1 else None
        operator = CartesianOperator(conditions.draw_mask(shape, rng), maps, conditions.real)
        noise = conditions.noise * operator.mask * complex_noise((1, conditions.coils, *shape), rng)
        kspace = operator.forward(image[None, None]) + noise
        problem = Problem.normalised(operator, kspace, conditions.noise, real=conditions.real)
        return Examples(problem, truth / problem.scale[:, 0], 1 / problem.scale.flatten())


def vary(image: Tensor, crop: int | None, rng: Generator) -> Tensor:
    """The image flipped and turned, with another contrast and shading, and cropped. The peak stays 1."""
    image = image.flip([axis for axis in (0, 1) if rng.random() < 0.5])
    if image.shape[0] == image.shape[1] and rng.random() < 0.5:
        image = image.T
    if crop:
        image = _crop(image, crop, rng)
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


def _crop(image: Tensor, side: int, rng: Generator) -> Tensor:
    """A window about a pixel drawn by brightness, so that it is never empty."""
    image = F.pad(image, (0, max(0, side - image.shape[1]), 0, max(0, side - image.shape[0])))
    weights = image.abs().flatten().double().cumsum(0).numpy()
    centre = divmod(int(np.searchsorted(weights, rng.random() * weights[-1])), image.shape[1])
    top, left = (min(max(c - side // 2, 0), length - side) for c, length in zip(centre, image.shape, strict=True))
    return image[top : top + side, left : left + side]
