"""Actions in [−1, 1], and the parameter values that they stand for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Parameter, Solver
from tfpnp.tuning.progress import Choices, Progress
from tfpnp.tuning.rules import Rules

LEAST_MU = 3e-6  # A data step divides float32's rounding errors by μ.


@dataclass(frozen=True)
class Actions:
    """A flat action holds, for each of its iterations in turn, every parameter: −1 is `low` and 1 is `high`.

    Attributes:
        parameters: Those that an action sets, in its order.
        iterations: How many one action covers.
        relative: μ is in units of the operator's mean eigenvalue, and defaults follow the noise level in those units.
    """

    parameters: tuple[Parameter, ...]
    iterations: int
    relative: bool = False

    @classmethod
    def of(cls, solver: Solver, rules: Rules) -> "Actions":
        chosen = tuple(parameter for parameter in solver.parameters if rules.further_actions or not parameter.further)
        require(chosen, f"solver {solver.name} has no parameters to tune")
        return cls(chosen, rules.iterations_per_step, rules.relative)

    @property
    def size(self) -> int:
        return self.iterations * sum(parameter.size for parameter in self.parameters)

    def choices_for(self, progress: Progress, action: Tensor) -> Choices:
        """What the solver gets for an action on these reconstructions."""
        choices = dict(self.decode(action))
        if self.relative and "mu" in choices:
            choices["mu"] = LEAST_MU + choices["mu"] * progress.spectrum.mean[..., 0]
        return choices

    def default_for(self, progress: Progress) -> Tensor:
        """The action that an agent's offsets start from."""
        problem = progress.problem
        return self.default(progress.spectrum.with_relative_noise(problem) if self.relative else problem)

    def decode(self, action: Tensor) -> Choices:
        """The values of a (batch, size) action."""
        by_iteration = action.clamp(-1, 1).unflatten(1, (self.iterations, -1))
        parts = by_iteration.split([parameter.size for parameter in self.parameters], 2)
        choices = {}
        for parameter, part in zip(self.parameters, parts, strict=True):
            middle, reach = _span(parameter)
            value = middle + reach * part
            choices[parameter.name] = value.exp() if parameter.low > 0 else value
        return choices

    def default(self, problem: Problem) -> Tensor:
        """The action that stands for the parameters' defaults."""
        parts = []
        for parameter in self.parameters:
            middle, reach = _span(parameter)
            value = parameter.default_for(problem)
            if parameter.low > 0:
                value = value.log()
            parts.append((value - middle) / reach)
        return torch.cat(parts, 1).repeat(1, self.iterations)


def _span(parameter: Parameter) -> tuple[float, float]:
    """The middle of the range and half its length, on a logarithmic scale if it is positive."""
    low, high = (math.log(end) if parameter.low > 0 else end for end in (parameter.low, parameter.high))
    return (high + low) / 2, (high - low) / 2
