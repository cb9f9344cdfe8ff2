"""Searching a lattice of parameter values."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations_with_replacement, product

import numpy as np
import torch
from torch import Tensor

from tfpnp.solvers import Parameter, Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.progress import Choices

Point = tuple[float, ...]

INTERVALS = 16  # Across each parameter's range: factors of 1.9 in ADMM's μ and 1.4 in its η.
TYPICAL_NOISE = 0.015
WORTH_MOVING = 1e-3  # dB
SHARP = 0.5  # dB that are lost by one step to either side of a peak.
FINEST_STEP = 0.25  # Intervals.


class Lattice:
    """Evenly spaced actions for the parameters that baselines tune. A point counts intervals along each range."""

    def __init__(self, solver: Solver) -> None:
        self.parameters = tuple(parameter for parameter in solver.parameters if _is_searched(solver, parameter))
        self.actions = Actions(self.parameters, 1)
        self.start: Point = tuple(_nearest_to_default(parameter) for parameter in self.parameters)

    def action(self, points: Sequence[Point]) -> Tensor:
        """One row for each point."""
        sizes = torch.tensor([parameter.size for parameter in self.parameters], dtype=torch.long)
        return (torch.tensor(points, dtype=torch.float32) * (2 / INTERVALS) - 1).repeat_interleave(sizes, 1)

    def shift(self, points: Sequence[Point]) -> Tensor:
        """The actions, less that of the start."""
        return self.action(points) - self.action([self.start])

    def choices(self, points: Sequence[Point], device: torch.device) -> Choices:
        """The values at these points, one sample for each."""
        return self.actions.decode(self.action(points).to(device)) if self.parameters else {}

    def values(self, point: Point) -> dict[str, float]:
        return {name: float(value[0, 0, 0]) for name, value in self.choices([point], torch.device("cpu")).items()}


def find_peak(start: Point, score: Callable[[list[Point]], Sequence[float]]) -> list[Point]:
    """The likely top between the points that were scored, and the two best of those.

    The steps of the climb are halved while its peak is sharp, since a quadratic does not describe a narrow ridge.
    """
    scores: dict[Point, float] = {}

    def remembered(points: list[Point]) -> list[float]:
        if new := [point for point in points if point not in scores]:
            scores.update(zip(new, score(new), strict=True))
        return [scores[point] for point in points]

    step = 1.0
    best = climb(start, remembered)
    while step > FINEST_STEP and _is_sharp(best, scores, step):
        step /= 2
        best = climb(best, remembered, step)
    return [summit(best, scores, step), *sorted(scores, key=scores.__getitem__)[-2:]]


def _is_sharp(best: Point, scores: Mapping[Point, float], step: float) -> bool:
    for axis in range(len(best)):
        sides = [point for point in _neighbours(best, 1, step) if point[axis] != best[axis]]
        if all(scores[point] < scores[best] - SHARP for point in sides):
            return True
    return False


def climb(start: Point, score: Callable[[list[Point]], Sequence[float]], step: float = 1) -> Point:
    """Move to the best neighbour until none is better. Diagonal ones are scored only where no axis leads up.

    Only the ends of the parameters' declared ranges stop it short.
    """
    scores: dict[Point, float] = {}
    best = start
    while True:
        for axes_moved in (1, len(start)):
            if new := [point for point in _neighbours(best, axes_moved, step) if point not in scores]:
                scores.update(zip(new, score(new), strict=True))
            leader = max(scores, key=scores.__getitem__)
            if scores[leader] > scores[best] + WORTH_MOVING:
                best = leader
                break
        else:
            return best


def summit(best: Point, scores: Mapping[Point, float], step: float = 1) -> Point:
    """The top of the quadratic that fits the scores about the best point, within one step of it."""
    near = _neighbours(best, len(best), step)
    moves = np.subtract(near, best)
    trials = np.array(list(product(np.linspace(-step, step, 9), repeat=len(best))))
    trials = trials.clip(moves.min(0), moves.max(0))
    coefficients = np.linalg.lstsq(_quadratic_terms(moves), [scores[point] for point in near], rcond=None)[0]
    return tuple((best + trials[np.argmax(_quadratic_terms(trials) @ coefficients)]).tolist())


def _quadratic_terms(moves: np.ndarray) -> np.ndarray:
    factors = [np.ones(len(moves)), *moves.T]
    return np.stack([a * b for a, b in combinations_with_replacement(factors, 2)], 1)


def _neighbours(centre: Point, axes_moved: int, step: float) -> list[Point]:
    """With the centre itself."""
    moves = (move for move in product((0, -step, step), repeat=len(centre)) if np.count_nonzero(move) <= axes_moved)
    points = (tuple(a + b for a, b in zip(centre, move, strict=True)) for move in moves)
    return [point for point in points if all(0 <= i <= INTERVALS for i in point)]


def _is_searched(solver: Solver, parameter: Parameter) -> bool:
    return not parameter.further if solver.searched is None else parameter.name in solver.searched


def _nearest_to_default(parameter: Parameter) -> int:
    values = (parameter.low, parameter.default * TYPICAL_NOISE**parameter.noise_power, parameter.high)
    low, default, high = map(math.log, values) if parameter.low > 0 else values
    return min(max(round(INTERVALS * (default - low) / (high - low)), 0), INTERVALS)
