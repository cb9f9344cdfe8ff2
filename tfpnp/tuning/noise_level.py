"""Finding a noise level that the user did not give."""

from dataclasses import replace

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.errors import require
from tfpnp.physics.holdout import HeldOut, hold_out
from tfpnp.physics.noise import noise_bound
from tfpnp.physics.problem import LOWEST_NOISE, Problem
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve
from tfpnp.tuning.spectrum import Spectrum

SHARE = 0.1
FEWEST_HELD_OUT = 20
FACTOR = 3.0
MOST_TRIALS = 4


def find_noise_level(solver: Solver, problem: Problem, controller: Controller) -> Tensor:
    """(batch, 1, 1, 1) in the problem's units.

    It starts from an upper estimate, and is divided by FACTOR for as long as the solver then predicts held-out
    measurements better, by more than chance. Each trial costs one solve.
    """
    level, held_out = noise_bound(problem), hold_out(problem, SHARE)
    enough = (held_out.count >= FEWEST_HELD_OUT).all() and level.isfinite().all()
    require(enough, "there are too few measurements to estimate the noise level from; give noise_std")
    lowest = LOWEST_NOISE * Spectrum.of(problem).mean.flatten().sqrt()
    trying = (level.flatten() > FACTOR * lowest).nonzero()[:, 0]
    errors = None
    for _ in range(MOST_TRIALS):
        if not len(trying):
            break
        part = batches.take(held_out, trying)
        if errors is None:
            errors = _squared_errors(solver, part, controller, level[trying])
        lower = _squared_errors(solver, part, controller, level[trying] / FACTOR)
        better = (errors - lower).sum(1) > 2 * (errors - lower).norm(dim=1)  # By two standard errors.
        level[trying[better]] /= FACTOR
        goes_on = better & (level[trying].flatten() > lowest[trying])
        trying, errors = trying[goes_on], lower[goes_on]
    return level


@torch.no_grad()
def _squared_errors(solver: Solver, held_out: HeldOut, controller: Controller, level: Tensor) -> Tensor:
    image = solve(solver, replace(held_out.kept, noise_std=level), controller).image
    return held_out.squared_errors(image)
