"""Simulated scans of images."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.conditions import Conditions
from tfpnp.data.examples import Examples
from tfpnp.data.items import Item
from tfpnp.data.settings import DataSettings
from tfpnp.mri.calibration.pipeline import Measured, calibrate
from tfpnp.mri.framing import Framing
from tfpnp.mri.simulation import coil_maps, outline, roughen, smooth_phase, truncate
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.physics.random import complex_noise, noise_for_snr, smooth_field


@dataclass(frozen=True)
class ImageItem(Item):
    """image: (height, width) with a peak of 1. A complex image keeps its own phase."""

    image: Tensor

    def measure(self, conditions: Conditions, settings: DataSettings, rng: Generator, *, training: bool) -> Examples:
        image = self.imaged(conditions.real, settings, rng, training)
        shape, finishing = (image.shape[0], image.shape[1]), None
        truth = image.abs()
        image = truth.to(torch.complex64) if conditions.real else image
        maps = coil_maps(shape, conditions.coils, rng)[None, None] if conditions.coils > 1 else None
        calibrated = happens(settings.calibrated_share, rng)
        mask = conditions.draw_mask(shape, rng, calibration=calibrated and maps is not None)
        if happens(settings.partial_fourier_share, rng):
            mask[..., : max(0, min(int(rng.uniform(1 / 8, 3 / 8) * shape[1]), shape[1] // 2 - 12))] = 0
        operator = CartesianOperator(mask, maps, conditions.real)
        clean = operator.forward(image[None, None])
        noise_std = conditions.noise if settings.snr is None else noise_for_snr(clean, mask, settings.snr)
        kspace = clean + noise_std * mask * complex_noise((1, conditions.coils, *shape), rng)
        if calibrated:
            (found,) = calibrate(Measured(kspace, mask[0, 0].bool(), Framing.whole(shape)), real=conditions.real)
            # With masks of one shape, problems can share batches.
            problem = replace(found.problem, operator=replace(found.problem.operator, mask=mask))  # type: ignore[type-var]
            finishing = found.finishing
        else:
            problem = Problem.normalised(operator, kspace, noise_std, real=conditions.real)
        if training and settings.noise_error > 1:
            problem = replace(problem, noise_std=problem.noise_std * settings.noise_error ** rng.uniform(-1, 1))
        exact = None if calibrated or training else image / problem.scale
        return Examples(problem, truth / problem.scale[:, 0], 1 / problem.scale.flatten(), finishing, exact)

    def imaged(self, real: bool, settings: DataSettings, rng: Generator, training: bool) -> Tensor:
        """The image that the scanner sees."""
        factor = rng.uniform(1, settings.truncation) if settings.truncation > 1 else 1
        image = vary(self.image, settings.crop and round(settings.crop * factor), rng) if training else self.image
        shape = (image.shape[0], image.shape[1])
        if training and happens(settings.outline_share, rng):
            image = image * outline(shape, rng)
            image = image / image.abs().max()
        if not (real or image.is_complex()):
            image = image * smooth_phase(shape, rng)
        if happens(settings.rough_share, rng):
            image = roughen(image, rng)
        return image if factor == 1 else truncate(image, tuple(round(side / factor) for side in shape))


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


def happens(share: float, rng: Generator) -> bool:
    """True with this probability. A share of zero draws nothing, so it leaves the other draws as they are."""
    return share > 0 and rng.random() < share
