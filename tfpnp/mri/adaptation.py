"""Fine-tuning the denoiser once for a whole stack of slices."""

from collections.abc import Callable, Iterable

import torch

from tfpnp.mri.calibration.echo import with_a_common_echo
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.calibration.pipeline import calibrate
from tfpnp.mri.calibration.plausibility import require_real
from tfpnp.solvers import Solver
from tfpnp.training.adaptation import adapt_denoiser, representatives, require_adaptable
from tfpnp.tuning.controllers import Controller


@torch.no_grad()
def adapt_to_stack(
    read: Callable[[Iterable[int]], Iterable[tuple[Measured, float]]],
    count: int,
    solver: Solver,
    controller: Controller,
    *,
    real: bool,
) -> tuple[Solver, Controller]:
    """The solver and controller for all `count` slices. Only a few are read.

    Args:
        read: Gives the slices at some positions, with their units, as `measure` does.
    """
    require_adaptable(solver)
    problems = []
    for measured, unit in with_a_common_echo(read(representatives(count))):
        if unit > 0:
            if real:
                require_real(measured)
            problems += [one.problem for one in calibrate(measured, real=real)]
    return adapt_denoiser(solver, controller, problems)
