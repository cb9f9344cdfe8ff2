"""Where in the image the error is likely to be."""

import torch
from torch import Tensor

from tfpnp.physics.holdout import hold_out
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import blur
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve

SOLVES = 4
SHARE = 0.15
BLUR_PIXELS = 1.5
TINY = 1e-20


def locate_error(solver: Solver, controller: Controller, problem: Problem, image: Tensor, expected: Tensor) -> Tensor:
    """The expected squared error of each pixel, with half of it moved to where the image proves unstable.

    That is where it changes when the solver is run again without some of the measurements.
    """
    change = torch.zeros_like(expected)
    for seed in range(SOLVES):
        change += power(solve(solver, hold_out(problem, SHARE, seed).kept, controller).image - image)
    total, total_change = (values.sum((1, 2, 3), keepdim=True) for values in (expected, change))
    moved = torch.where(total_change > TINY, change * (total / total_change), expected)
    return blur((expected + moved) / 2, BLUR_PIXELS).real.clamp_min(0)
