"""How well an image explains the measurements, which tells a policy what the noise level it was given does not."""

import torch
from torch import Tensor

from tfpnp.physics.problem import LOWEST_NOISE, Problem
from tfpnp.transforms.algebra import for_each_sample, power
from tfpnp.transforms.wavelets import HAAR

SIZE = 2 * HAAR.subbands + 3
LEAST_EIGENVALUE = 1e-4
FLOOR = 1e-3  # Of a residual, as a share of the noise level told.


def describe_residual(problem: Problem, image: Tensor, eigenvalues: Tensor, *, unit: Tensor | None = None) -> Tensor:
    """(batch, SIZE) logarithms to base 10. Residuals are in units of the noise level told.

    For each subband the back-projected residual, as the white noise that would give it; then the subband's mean
    eigenvalue of Aᴴ A. Then, over the measurements, the residual's root mean square and its geometric mean, which
    edges and spikes hardly move; and how many measurements there are for each pixel.

    Args:
        unit: (batch, 1, 1, 1), of the eigenvalues given. A is taken to be scaled so that this is 1.
    """
    residual = problem.residual(image)
    noise = problem.working_noise if unit is None else problem.noise_std.maximum(LOWEST_NOISE * unit.sqrt())
    residual = residual * for_each_sample(1 / noise, residual)
    eigenvalues = eigenvalues.clamp_min(LEAST_EIGENVALUE)
    by_subband = HAAR.energies(problem.operator.adjoint(residual)).mean(1) / eigenvalues
    if unit is not None:
        by_subband = by_subband / unit.flatten(1)
    powers, taken = power(residual).flatten(1), problem.measurements.flatten(1) != 0
    count = taken.sum(1).clamp_min(1)
    mean = powers.sum(1) / count
    geometric = ((powers + FLOOR**2).log10() * taken).sum(1) / count
    overall = torch.stack([0.5 * (mean + FLOOR**2).log10(), 0.5 * geometric, (count / image[0].numel()).log10()], 1)
    return torch.cat([0.5 * (by_subband + FLOOR**2).log10(), eigenvalues.log10(), overall], 1)
