"""The controller contract, and parameters set by hand."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tfpnp.denoisers import Denoiser
from tfpnp.errors import require
from tfpnp.solvers import Solver
from tfpnp.tuning.fit import Fit
from tfpnp.tuning.progress import Choices, Progress


class Controller(ABC):
    """Looks at a reconstruction under way, and stops it or gives the parameters of its next iterations.

    Attributes:
        max_iterations: The run ends there, even within a step.
        iterations_per_step: Run between two decisions.
        fit: What it was trained for, if it was trained.
        denoiser: The one that it was trained with, if it carries one.
        seen: Fingerprints of the files that it was trained or validated on, which evaluation leaves out.
    """

    max_iterations: int
    iterations_per_step: int = 1
    fit: Fit | None = None
    denoiser: Denoiser | None = None
    seen: frozenset[str] = frozenset()

    @abstractmethod
    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor | None, Choices]:
        """Which samples stop now (None if none can), and the choices for all. Parameters left out take defaults."""

    def check(self, solver: Solver) -> None:
        """Raise InputError if this controller cannot drive the solver."""
        if self.fit:
            self.fit.require_match(solver)


class Schedule(Controller):
    """Parameters fixed in advance, in normalised units.

    Each is one number, one for each iteration, or (iterations, size) for a parameter of several numbers.
    `Schedule(20, mu=0.1, eta=0.03)` is a constant, `Schedule(20)` runs the solver's defaults, and
    `Schedule(result.iterations, **result.parameters)` replays a result.
    """

    def __init__(self, iterations: int, **values: ArrayLike) -> None:
        require(iterations >= 0, f"a schedule cannot have {iterations} iterations")
        self.max_iterations = int(iterations)
        self.values: dict[str, np.ndarray] = {}
        for name, value in values.items():
            rows = np.array(value, dtype=np.float32) if np.ndim(value) else np.full(iterations, value, np.float32)
            require(len(rows) == iterations, f"{name} has {len(rows)} values for {iterations} iterations")
            require(np.isfinite(rows).all(), f"{name} must be finite")
            self.values[name] = rows

    def check(self, solver: Solver) -> None:
        for parameter in solver.parameters:
            rows = self.values.get(parameter.name)
            if rows is not None:
                require((rows > 0).all() or parameter.low <= 0, f"{parameter.name} must be positive")
                fits = rows.shape[1:] in ((), (1,), (parameter.size,))
                require(fits, f"{parameter.name} has {parameter.size} numbers, but was given shape {rows.shape}")

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        rows = {name: torch.as_tensor(values[iteration]).view(1, 1, -1) for name, values in self.values.items()}
        return None, {name: row.to(progress.problem.device).expand(len(progress), 1, -1) for name, row in rows.items()}
