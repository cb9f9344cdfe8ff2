"""Summaries of images and operators that do not depend on the image size or the number of coils."""

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning.spectrum import Spectrum

FLOOR = 1e-9  # Of energies in normalised units.


def log_energies(images: Tensor) -> Tensor:
    """log₁₀ of the root mean square in each Haar subband: (..., sets, height, width) to (..., 13)."""
    return 0.5 * torch.log10(HAAR.energies(images).sum(-2) + FLOOR)


def describe_operator(spectrum: Spectrum) -> Tensor:
    """(batch, 26), on a linear scale, which suits sampling.

    For each subband, first the mean eigenvalue: the share of the subband that is sampled. Then the ratio of the mean
    squared eigenvalue to that, which is 1 for one coil and falls as coils tell more aliased pixels apart.
    """
    ratio = (spectrum.subband_mean_square + 0.02) / (spectrum.subband_mean + 0.02)
    return torch.cat([spectrum.subband_mean, ratio.clamp_max(2)], 1)


def expected_energy(problem: Problem, encoding: Tensor) -> Tensor:
    """(batch,) ‖x‖²: the energy of Aᴴ y in each subband, over the share of that energy which Aᴴ A lets through.

    The first estimate's energy counts if it is more, as it is when a few large eigenvalues dwarf the rest.
    """
    mean, ratio = encoding.chunk(2, 1)
    energies = torch.stack([power(band).sum((1, 2, 3)) for band in HAAR.analyse(problem.backprojection)], 1)
    expected = (energies / (mean * ratio).clamp(0.01, 1)).sum(1)
    if problem.estimate is None:
        return expected
    return expected.maximum(power(problem.estimate).sum((1, 2, 3)))
