"""Searching a lattice of parameter values."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch

from tfpnp.solvers import Parameter, Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.progress import Choices

Point = tuple[int, ...]

INTERVALS = 16  # Across each parameter's range: factors of 1.9 in ADMM's μ and 1.4 in its η.
TYPICAL_NOISE = 0.015
WORTH_MOVING = 1e-3  # dB


class Lattice:
    """Evenly spaced actions for the parameters that baselines tune. A point has a whole number for each."""

    def __init__(self, solver: Solver) -> None:
        self.parameters = tuple(parameter for parameter in solver.parameters if _is_searched(solver, parameter))
        self._actions = Actions(self.parameters, 1)
        self.start = tuple(_nearest_to_default(parameter) for parameter in self.parameters)

    def choices(self, points: Sequence[Point], device: torch.device) -> Choices:
        """The values at these points, one sample for each."""
        sizes = torch.tensor([parameter.size for parameter in self.parameters], dtype=torch.long)
        action = (torch.tensor(points) * (2 / INTERVALS) - 1).repeat_interleave(sizes, 1)
        return self._actions.decode(action.to(device)) if self.parameters else {}

    def values(self, point: Point) -> dict[str, float]:
        return {name: float(value[0, 0, 0]) for name, value in self.choices([point], torch.device("cpu")).items()}


def climb(start: Point, score: Callable[[list[Point]], Sequence[float]]) -> Point:
    """Score the grid about a point. While the best point is on the edge of what is scored, widen the grid about it.

    Only the ends of the parameters' declared ranges stop it short.
    """
    scores: dict[Point, float] = {}
    best = start
    while True:
        around = product(*(range(max(i - 1, 0), min(i + 1, INTERVALS) + 1) for i in best))
        if new := [point for point in around if point not in scores]:
            scores.update(zip(new, score(new), strict=True))
        leader = max(scores, key=scores.__getitem__)
        if not scores[leader] > scores[best] + WORTH_MOVING:
            return best
        best = leader


def _is_searched(solver: Solver, parameter: Parameter) -> bool:
    return not parameter.further if solver.searched is None else parameter.name in solver.searched


def _nearest_to_default(parameter: Parameter) -> int:
    values = (parameter.low, parameter.default * TYPICAL_NOISE**parameter.noise_power, parameter.high)
    low, default, high = map(math.log, values) if parameter.low > 0 else values
    return min(max(round(INTERVALS * (default - low) / (high - low)), 0), INTERVALS)
