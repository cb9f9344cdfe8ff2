"""A batch of reconstructions under way, and the one way to advance them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.transforms.algebra import dot
from tfpnp.tuning.features import describe_operator, expected_energy
from tfpnp.tuning.spectrum import Spectrum

# Parameter values by name, each (batch, iterations, size).
Choices = Mapping[str, Tensor]

BEYOND_RECOVERY = 30.0  # Times the expected norm. Message passing often returns from less.


@dataclass(frozen=True)
class Progress:
    """A batch of reconstructions under way. Every tensor has the sample axis first.

    Attributes:
        problem: Of these samples.
        state: The solver's.
        spectrum: Of the operator.
        position: Each sample's place in the first batch.
        iterations: How many each has run.
        finished: The sample has diverged, or has met the solver's own stopping rule.
    """

    problem: Problem
    state: Any
    first_state: Any
    spectrum: Spectrum
    expected_energy: Tensor
    position: Tensor
    iterations: Tensor
    diverged: Tensor
    finished: Tensor

    def __len__(self) -> int:
        return len(self.problem)


def begin(solver: Solver, problem: Problem) -> Progress:
    solver.check(problem)
    state = solver.start(problem)
    spectrum = Spectrum.of(problem)
    position = torch.arange(len(problem), device=problem.device)
    no = torch.zeros_like(position, dtype=torch.bool)
    return Progress(
        problem=problem,
        state=state,
        first_state=state,
        spectrum=spectrum,
        expected_energy=expected_energy(problem, describe_operator(spectrum)),
        position=position,
        iterations=torch.zeros_like(position),
        diverged=no,
        finished=no,
    )


def advance(solver: Solver, progress: Progress, choices: Choices, iterations: int) -> Progress:
    """Run some iterations: differentiable, and without waiting for the device.

    A sample that diverges is marked and goes back to the solver's start, so that its image is never NaN.
    """
    problem, state = progress.problem, progress.state
    for iteration in range(iterations):
        parameters = solver.complete(problem, {name: values[:, iteration] for name, values in choices.items()})
        stepped, done = solver.step(problem, state, parameters), solver.done(state)
        state = stepped if done is None or iteration == 0 else batches.where(done, state, stepped)
    diverged, done = blown_up(progress, solver.image(state).detach(), BEYOND_RECOVERY), solver.done(state)
    state = batches.where(diverged, progress.first_state, state)
    finished = diverged if done is None else diverged | done
    return replace(
        progress, state=state, iterations=progress.iterations + iterations, diverged=diverged, finished=finished
    )


def blown_up(progress: Progress, image: Tensor, factor: float) -> Tensor:
    """Which images are not finite, or have `factor` times the norm that the measurements lead one to expect."""
    return ~(dot(image, image).flatten() <= factor**2 * progress.expected_energy + 1)
