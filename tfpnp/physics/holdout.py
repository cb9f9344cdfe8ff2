"""Keeping some measurements from a solver, to see how well its image predicts them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power


@dataclass(frozen=True)
class HeldOut:
    """A problem, divided in two.

    Attributes:
        whole: The problem as it was.
        kept: The same without the held-out measurements, at the same scale.
        mask: Boolean, broadcastable to the measurements: true at those held out.
    """

    whole: Problem
    kept: Problem
    mask: Tensor

    @property
    def count(self) -> Tensor:
        """(batch,): how many measurements are held out."""
        return self.mask.expand(self.whole.measurements.shape).flatten(1).sum(1)

    def squared_errors(self, image: Tensor) -> Tensor:
        """(batch, measurements): |y − A x|² at those held out, and zero elsewhere."""
        return power(self.mask * self.whole.residual(image)).flatten(1)

    def error(self, image: Tensor) -> Tensor:
        """(batch,): their mean over the held-out measurements. The noise of those is part of it."""
        return self.squared_errors(image).sum(1) / self.count.clamp_min(1)


def hold_out(problem: Problem, share: float, seed: int | Tensor = 0) -> HeldOut:
    """Hold out about this share of the measurements that the operator can spare, without waiting for the device.

    Args:
        seed: Decides which; one for the batch, or one for each sample.
    """
    require(problem.least_squares, f"measurements cannot be held out of {type(problem).__name__}")
    seeds = seed if isinstance(seed, Tensor) else torch.full((len(problem),), seed, device=problem.device)
    mask = problem.operator.spare(problem.backprojection, share, seeds)
    operator = problem.operator.without(mask)
    measurements = problem.measurements * ~mask
    backprojection = operator.adjoint(measurements)
    estimate = None if problem.estimate is None else operator.first_estimate(measurements, backprojection)
    kept = replace(
        problem, operator=operator, measurements=measurements, backprojection=backprojection, estimate=estimate
    )
    return HeldOut(problem, kept, mask)
