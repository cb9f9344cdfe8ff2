"""Summaries of images and operators that do not depend on the image size or the number of coils."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power
from tfpnp.transforms.wavelets import HAAR

FLOOR = 1e-9  # Of energies in normalised units.


def log_energies(images: Tensor) -> Tensor:
    """log₁₀ of the root mean square in each Haar subband: (..., sets, height, width) to (..., 13)."""
    return 0.5 * torch.log10(HAAR.energies(images).sum(-2) + FLOOR)


def describe_operator(problem: Problem) -> Tensor:
    """(batch, 26), from passing fixed white noise through Aᴴ A, which works for any operator.

    For each subband, first the mean eigenvalue: the share of the subband that is sampled. Then the ratio of the mean
    squared eigenvalue to that, which is 1 for one coil and falls as coils tell more aliased pixels apart.
    """
    probe = _probe(problem.backprojection.shape[1:], problem.device)
    response = problem.curvature(probe.expand_as(problem.backprojection))

    def inner(a: list[Tensor], b: list[Tensor]) -> Tensor:
        return torch.stack([(x.conj() * y).real.sum((1, 2, 3)) for x, y in zip(a, b, strict=True)], 1)

    sent, received = HAAR.analyse(probe), HAAR.analyse(response)
    total = inner(sent, sent) + FLOOR
    mean, mean_square = (inner(sent, received) / total).clamp(0, 1), inner(received, received) / total
    return torch.cat([mean, ((mean_square + 0.02) / (mean + 0.02)).clamp_max(2)], 1)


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


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _probe(shape: torch.Size, device: torch.device) -> Tensor:
    # Policies are trained on features of this very draw, and NumPy guarantees the stream of RandomState.
    angles = np.random.RandomState(0).uniform(0, 2 * np.pi, (1, *shape))
    return torch.from_numpy(np.exp(1j * angles).astype(np.complex64)).to(device)
