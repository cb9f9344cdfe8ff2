"""The controller contract, and parameters set by hand."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.solvers import Solver
from tfpnp.tuning.progress import Choices, Progress


class Controller(ABC):
    """Looks at a reconstruction under way, and stops it or gives the parameters of its next iterations."""

    max_iterations: int
    iterations_per_step: int = 1

    @abstractmethod
    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor | None, Choices]:
        """Which samples stop now (None if none can), and the choices for all. Parameters left out take defaults."""

    def check(self, solver: Solver) -> None:  # noqa: B027
        """Raise InputError if this controller cannot drive the solver."""


class Schedule(Controller):
    """Parameters fixed in advance, in normalised units. Each is one number, or one for each iteration.

    Schedule(20, mu=0.1, eta=0.03) is a constant, and Schedule(20) runs the solver's defaults.
    """

    def __init__(self, iterations: int, **values: float | Sequence[float]) -> None:
        require(iterations >= 0, f"a schedule cannot have {iterations} iterations")
        self.max_iterations = iterations
        self.values = {name: np.ravel(v).tolist() * (1 if np.ndim(v) else iterations) for name, v in values.items()}
        for name, value in self.values.items():
            require(len(value) == iterations, f"{name} has {len(value)} values for {iterations} iterations")
            require(all(map(math.isfinite, value)), f"{name} must be finite")

    def check(self, solver: Solver) -> None:
        for parameter in solver.parameters:
            positive = all(value > 0 for value in self.values.get(parameter.name, []))
            require(positive or parameter.low <= 0, f"{parameter.name} must be positive")

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        shape, device = (len(progress), 1, 1), progress.problem.device
        return None, {name: torch.full(shape, float(v[iteration]), device=device) for name, v in self.values.items()}
