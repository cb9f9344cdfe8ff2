"""The checks that every reconstruction gets. They cost a few passes through the operator, and no wait."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.probes import random_signs
from tfpnp.trust.deficit import missing_energy
from tfpnp.trust.misfit import SIGNS, measure_misfit
from tfpnp.trust.residual import Residual
from tfpnp.trust.state_evolution import expected_error

HIGHEST_PSNR = 120.0  # That of an empty image.
TINY = 1e-20


@dataclass(frozen=True)
class Assessment:
    """Of a batch of images, in the problem's units.

    Attributes:
        squared_error: To be expected of each pixel's magnitude, or of its value if real; shaped like the image.
        misfit: (batch, signs), for `describe_misfit`. Zero unless the data term is least squares.
    """

    squared_error: Tensor
    misfit: Tensor


def assess(problem: Problem, image: Tensor) -> Assessment:
    """Judge images by their measurements alone, whichever solver made them."""
    if problem.least_squares:
        residual = Residual.of(problem, image)
        descent, noise_range = residual.backprojected, residual.noise_range(problem)
        misfit = measure_misfit(problem, image, residual)
    else:
        descent, noise_range = -problem.gradient(image), (problem.noise_std[:, 0] ** 2,) * 2
        misfit = problem.scale.new_zeros(len(problem), len(SIGNS))

    probe = problem.support * _signs(image.shape[1:], problem.real, image.device)
    response = problem.curvature(probe)
    error = expected_error(problem, image, descent, noise_range, probe, response)
    missing = missing_energy(problem, image, probe, response).view(-1, 1, 1, 1)
    growth = 1 + missing / (error.sum((1, 2, 3), keepdim=True) + TINY)
    return Assessment(error * (growth / problem.components), misfit)


def psnr_of(squared_error: Tensor, peak: Tensor) -> Tensor:
    """In dB."""
    psnr = 10 * torch.log10(peak.square() / squared_error)
    return torch.where(peak > 0, psnr.clamp_max(HIGHEST_PSNR), HIGHEST_PSNR)


@lru_cache(maxsize=8)
def _signs(shape: torch.Size, real: bool, device: torch.device) -> Tensor:
    return random_signs(shape, torch.zeros(1, device=device), real=real)
