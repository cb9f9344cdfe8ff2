"""A batch of reconstructions under way, and the one way to advance them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.physics.algebra import dot
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.tuning.features import describe_operator

# Parameter values by name, each (batch, iterations, size).
Choices = Mapping[str, Tensor]

BLOWN_UP = 30.0  # An image whose norm is this many times that of Aᴴ y has diverged.


@dataclass(frozen=True)
class Progress:
    """state: the solver's. encoding: features of the operator. position: each sample's place in the first batch."""

    problem: Problem
    state: Any
    encoding: Tensor
    position: Tensor
    iterations: Tensor
    diverged: Tensor

    def __len__(self) -> int:
        return len(self.problem)


def begin(solver: Solver, problem: Problem) -> Progress:
    position = torch.arange(len(problem), device=problem.device)
    return Progress(problem, solver.start(problem), describe_operator(problem), position, 0 * position, position < 0)


def advance(solver: Solver, progress: Progress, choices: Choices, iterations: int) -> Progress:
    """Run some iterations: differentiable, and without waiting for the device.

    A sample that diverges is marked and goes back to the solver's start, so that its image is never NaN or blown up.
    """
    problem, state = progress.problem, progress.state
    for iteration in range(iterations):
        parameters = solver.complete(problem, {name: values[:, iteration] for name, values in choices.items()})
        state = solver.step(problem, state, parameters)
    image = solver.image(state).detach()
    sound = (dot(image, image) <= BLOWN_UP**2 * dot(problem.backprojection, problem.backprojection) + 1).flatten()
    state = batches.where(sound, state, solver.start(problem))
    return replace(progress, state=state, iterations=progress.iterations + iterations, diverged=~sound)
