"""The one loop in which every controller drives every solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.hardware import download
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.progress import advance, begin, blown_up

NO_RESULT = 2.0  # Times the norm that the measurements lead one to expect.


@dataclass(frozen=True)
class Solution:
    """What the loop ends with.

    Attributes:
        image: Complex, in normalised units. A sample that diverged has its first estimate.
        iterations: How many each sample ran: (batch,).
        diverged: Which samples blew up: (batch,).
        parameters: What the controller chose, each (batch, max_iterations, size), NaN once a sample has stopped.
    """

    image: Tensor
    iterations: Tensor
    diverged: Tensor
    parameters: dict[str, Tensor]

    def parameters_by_sample(self) -> list[dict[str, np.ndarray]]:
        """What was chosen for each sample, (iterations,) or (iterations, size), for one wait for the device."""
        iterations, *columns = download([self.iterations, *self.parameters.values()])
        columns = [column[..., 0] if column.shape[2] == 1 else column for column in columns]
        return [
            {name: column[sample, :count] for name, column in zip(self.parameters, columns, strict=True)}
            for sample, count in enumerate(iterations)
        ]


@torch.no_grad()
def solve(
    solver: Solver, problem: Problem, controller: Controller, *, watch: Callable[[Tensor], None] | None = None
) -> Solution:
    """Run until every sample has stopped. `watch` is shown the batch's image at the start and after each step.

    Finished samples leave the batch and cost nothing more. Finding them is the only wait for the device, once a step.
    """
    controller.check(solver)
    first = progress = begin(solver, problem)
    result = Solution(solver.image(progress.state).clone(), progress.iterations.clone(), progress.diverged.clone(), {})
    stride = controller.iterations_per_step
    if watch:
        watch(result.image)
    for iteration in range(0, controller.max_iterations, stride):
        stop, choices = controller.decide(solver, progress, iteration)
        keep = (~(progress.finished if stop is None else progress.finished | stop)).nonzero()[:, 0]
        if len(keep) == 0:
            break
        if len(keep) < len(progress):
            progress = batches.take(progress, keep)
            choices = {name: values[keep] for name, values in choices.items()}
        length = min(stride, controller.max_iterations - iteration)
        progress = advance(solver, progress, choices, length)
        running = progress.position
        result.image[running] = solver.image(progress.state)
        result.iterations[running], result.diverged[running] = progress.iterations, progress.diverged
        for name, values in choices.items():
            if name not in result.parameters:
                shape = (len(problem), controller.max_iterations, values.shape[2])
                result.parameters[name] = values.new_full(shape, torch.nan)
            result.parameters[name][running, iteration : iteration + length] = values[:, :length]
        if watch:
            watch(result.image)
    failed = blown_up(first, result.image, NO_RESULT)
    image = batches.where(failed, solver.image(first.state), result.image)
    return replace(result, image=image, diverged=result.diverged | failed)
