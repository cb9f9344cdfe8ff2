"""How well an image explains the measurements, which tells a policy what the noise level it was given does not."""

import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.physics.problem import LOWEST_NOISE, Problem
from tfpnp.transforms.algebra import dot, power
from tfpnp.transforms.wavelets import HAAR

SIZE = 2 * HAAR.subbands + 3
GRADIENT_SIZE = SIZE - 1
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
    precision = noise.flatten(1) ** -2
    powers = precision * power(residual).flatten(1)
    taken = problem.measurements.flatten(1).bool().float()
    count = taken.sum(1, keepdim=True).clamp_min(1)
    geometric = ((powers + FLOOR**2).log10() * taken).sum(1, keepdim=True) / count
    if unit is not None:
        precision = precision / unit.flatten(1)
    by_subband = _by_subband(problem.operator.adjoint(residual), precision, eigenvalues)
    mean = _log_amplitude(powers.sum(1, keepdim=True) / count)
    return torch.cat([by_subband, mean, 0.5 * geometric, (count / image[0].numel()).log10()], 1)


def describe_gradient(problem: Problem, image: Tensor, eigenvalues: Tensor) -> Tensor:
    """(batch, GRADIENT_SIZE): `describe_residual` without the geometric mean, for one product with Aᴴ A.

    With g the gradient, ‖y − A x‖² = ‖y‖² − Re⟨Aᴴ y − g, x⟩. That is a small difference of large numbers, so
    it needs an operator whose `normal` is exact to rounding.
    """
    require(problem.least_squares, f"observation=gradient needs a least-squares problem, not {type(problem).__name__}")
    measurements, gradient = problem.measurements, problem.gradient(image)
    precision = problem.working_noise.flatten(1) ** -2
    energy = dot(measurements, measurements).flatten(1) - dot(problem.backprojection - gradient, image).flatten(1)
    count = measurements.flatten(1).bool().count_nonzero(1)[:, None].clamp_min(1)
    mean = _log_amplitude(precision * energy.clamp_min(0) / count)
    return torch.cat([_by_subband(gradient, precision, eigenvalues), mean, (count / image[0].numel()).log10()], 1)


def _by_subband(backprojected: Tensor, precision: Tensor, eigenvalues: Tensor) -> Tensor:
    eigenvalues = eigenvalues.clamp_min(LEAST_EIGENVALUE)
    powers = precision * HAAR.energies(backprojected).mean(1) / eigenvalues
    return torch.cat([_log_amplitude(powers), eigenvalues.log10()], 1)


def _log_amplitude(powers: Tensor) -> Tensor:
    return 0.5 * (powers + FLOOR**2).log10()
