"""The eigenvalues of Aᴴ A, from passing fixed white noise through it, which works for any operator."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.wavelets import HAAR

TINY = 1e-9
LEAST_MEAN = 1e-5
RELATIVE_RANGE = (1e-3, 3e2)


@dataclass(frozen=True)
class Spectrum:
    """The probe is complex, so for a real image, which takes only its real part, the subbands' values are halved.

    Attributes:
        subband_mean: (batch, 13), the mean eigenvalue in each Haar subband.
        subband_mean_square: (batch, 13), that of their squares.
        mean: (batch, 1, 1, 1), the mean of all the eigenvalues. The largest is 1, but may lie far above the rest: the
            mean is 1/4 where a quarter of the pixels is kept, and about 1/1000 for a tomogram of 640² pixels.
    """

    subband_mean: Tensor
    subband_mean_square: Tensor
    mean: Tensor

    @classmethod
    def of(cls, problem: Problem) -> "Spectrum":
        probe = _probe(problem.backprojection.shape[1:], problem.device)
        response = problem.curvature(probe.expand_as(problem.backprojection))

        def inner(a: list[Tensor], b: list[Tensor]) -> Tensor:
            return torch.stack([(x.conj() * y).real.sum((1, 2, 3)) for x, y in zip(a, b, strict=True)], 1)

        sent, received = HAAR.analyse(probe), HAAR.analyse(response)
        total = inner(sent, sent) + TINY
        passed = inner(sent, received)
        mean = passed.sum(1) * (2 / problem.components / probe.numel())
        return cls(
            subband_mean=(passed / total).clamp(0, 1),
            subband_mean_square=inner(received, received) / total,
            mean=mean.clamp(LEAST_MEAN, 1).view(-1, 1, 1, 1),
        )

    def relative(self, problem: Problem) -> tuple[Tensor, Tensor]:
        """(batch, 13) each, over `mean`: a subband's mean eigenvalue, and the typical one among those that count."""
        unit = self.mean.flatten(1)
        factor = 2 / problem.components
        mean = (factor * self.subband_mean / unit).clamp(*RELATIVE_RANGE)
        typical = factor * self.subband_mean_square / unit**2 / mean
        return mean, typical.clamp(*RELATIVE_RANGE)

    def with_relative_noise(self, problem: Problem) -> Problem:
        """The problem with the noise level that it would have if A were scaled to a mean eigenvalue of 1."""
        return replace(problem, noise_std=problem.noise_std * self.mean.rsqrt())


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _probe(shape: torch.Size, device: torch.device) -> Tensor:
    # Policies are trained on features of this very draw, and NumPy guarantees the stream of RandomState.
    angles = np.random.RandomState(0).uniform(0, 2 * np.pi, (1, *shape))
    return torch.from_numpy(np.exp(1j * angles).astype(np.complex64)).to(device)
