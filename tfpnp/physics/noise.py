"""An upper estimate of the noise level, from the measurements of any linear operator."""

import torch
from torch import Tensor

from tfpnp.physics.operators import probe_like, reached
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import conjugate_gradients

SMOOTHING = (1e-2, 1e-3)
STEPS = 25
PROBE_SIZE = 1e-3


def noise_bound(problem: Problem) -> Tensor:
    """(batch, 1, 1, 1) in the problem's units. Fine detail that looks like noise raises it.

    A smooth image is fitted to the measurements. What it leaves unexplained is compared with what it leaves of added
    noise of a known size. The comparison is by medians, so that edges count little.
    """
    sampled = reached(problem.operator, problem.backprojection)
    disturbed = problem.measurements + PROBE_SIZE * probe_like(problem.measurements)
    levels = []
    for smoothing in SMOOTHING:
        residual = _unexplained(problem, problem.measurements, smoothing)
        of_probe = (_unexplained(problem, disturbed, smoothing) - residual) / PROBE_SIZE
        levels.append(_median(residual, sampled) / _median(of_probe, sampled))
    return torch.stack(levels).amin(0)


def _unexplained(problem: Problem, measurements: Tensor, smoothing: float) -> Tensor:
    """y − A x, for the x that minimises ‖y − A x‖² + smoothing ‖Δ x‖²."""
    operator = problem.operator

    def hessian(image: Tensor) -> Tensor:
        return operator.normal(image) + smoothing * _laplacian(_laplacian(image))

    return measurements - operator.forward(conjugate_gradients(hessian, operator.adjoint(measurements), STEPS))


def _laplacian(image: Tensor) -> Tensor:
    return sum((image.roll(shift, axis) for shift in (-1, 1) for axis in (2, 3)), start=-4 * image)


def _median(values: Tensor, sampled: Tensor) -> Tensor:
    return values.abs().masked_fill(~sampled, torch.nan).flatten(1).nanmedian(1).values.view(-1, 1, 1, 1)
