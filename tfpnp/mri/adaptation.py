"""Fine-tuning the denoiser once for a whole stack of slices."""

import torch

from tfpnp.mri.prepared import Prepare
from tfpnp.solvers import Solver
from tfpnp.training.adaptation import adapt_denoiser, representatives, require_adaptable
from tfpnp.tuning.controllers import Controller


@torch.no_grad()
def adapt_to_stack(prepare: Prepare, count: int, solver: Solver, controller: Controller) -> tuple[Solver, Controller]:
    """The solver and controller for all `count` slices. Only a few are read."""
    require_adaptable(solver)
    problems = [one.calibrated.problem for chunk in prepare(representatives(count)) for one in chunk if one.calibrated]
    return adapt_denoiser(solver, controller, problems)
