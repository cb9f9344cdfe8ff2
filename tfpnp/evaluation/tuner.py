"""Tuning one value of each parameter, or one multiplier of its default, and the stop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from tfpnp import ranks
from tfpnp.data.examples import Examples, in_batches
from tfpnp.evaluation.cache import cache_file, remembered
from tfpnp.evaluation.schedules import ShiftedDefaults
from tfpnp.evaluation.search import Lattice, Point, find_peak
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.progress import Choices, Progress

STOP_TOLERANCE = 0.05  # dB
SETTLED = 0.003  # dB. A trial ends once its PSNR has moved by less at each of three iterations.


class Tuner:
    """Finds what has the best mean PSNR on some examples.

    Args:
        solver: The one to tune.
        examples: Of one sample each.
        device: Where to run them.
        screened: The search runs on this many of the first examples, and only its best points on all.
        together: Every rank makes the same calls, and runs its share of the trials.
    """

    def __init__(
        self,
        solver: Solver,
        examples: Sequence[Examples],
        device: torch.device,
        *,
        screened: int | None = None,
        together: bool = False,
    ) -> None:
        self.solver = solver
        self.examples = examples
        self.device = device
        self.screened = len(examples[:screened])
        self.together = together
        self.lattice = Lattice(solver)

    def constant(self, iterations: int, tolerance: float = STOP_TOLERANCE) -> Schedule:
        """The best constant, stopped at the first iteration within `tolerance` dB of its best."""
        if not iterations:
            return Schedule(0)
        point, stop = self._tuned(iterations, tolerance, relative=False)
        return Schedule(stop, **self.lattice.values(point))

    def defaults(self, iterations: int) -> ShiftedDefaults:
        """The best multipliers and stop. On the examples they are never under the defaults themselves."""
        point, stop = self._tuned(iterations, 0, relative=True)
        return ShiftedDefaults(stop, self.lattice.actions, self.lattice.shift([point]))

    def replay(self, controller: Controller) -> list[float]:
        """The PSNRs that it reaches on the screened examples, in the order of their batches."""
        batches = (batch for _, batch in in_batches(self.examples[: self.screened], self.device))
        return [psnr for b in batches for psnr in b.psnr(solve(self.solver, b.problem, controller).image).tolist()]

    def _tuned(self, iterations: int, tolerance: float, *, relative: bool) -> tuple[Point, int]:
        def tune() -> tuple[Point, int]:
            point, curve = self._search(iterations, relative)
            return point, 1 + int(np.argmax(curve >= curve.max() - tolerance))

        def replay(found: tuple[Point, int]) -> list[float]:
            point, stop = found
            if relative:
                return self.replay(ShiftedDefaults(stop, self.lattice.actions, self.lattice.shift([point])))
            return self.replay(Schedule(stop, **self.lattice.values(point)))

        file = cache_file(self.solver, self.examples, iterations, tolerance, relative, self.screened)
        point, stop = remembered(file, tune, replay, together=self.together)
        return tuple(point), stop

    def _search(self, iterations: int, relative: bool) -> tuple[Point, np.ndarray]:
        """The best point, and its mean PSNR after 1, 2, … iterations."""
        curves: dict[tuple[Point, int], list[float]] = {}

        def curves_at(points: Sequence[Point], count: int) -> dict[Point, np.ndarray]:
            """Each is (examples, iterations)."""
            missing = [(point, i) for point in points for i in range(count) if (point, i) not in curves]
            curves.update(self._run(missing, iterations, relative))
            bar.update(len(missing))
            return {point: np.array([curves[point, i] for i in range(count)]) for point in points}

        def screen(points: list[Point]) -> list[float]:
            return [float(_at_best(found).mean()) for found in curves_at(points, self.screened).values()]

        start = self.lattice.start
        label = f"Tuning the {'defaults' if relative else 'constants'} of {self.solver.name}"
        shown = self.together and ranks.is_first()
        with tqdm(desc=label, unit=" runs", disable=not shown, delay=1, mininterval=1) as bar:
            finalists = find_peak(start, screen)
            if relative:
                halfway = tuple((a + b) / 2 for a, b in zip(start, finalists[-1], strict=True))
                finalists = [start, halfway, *finalists]
            finals = curves_at(list(dict.fromkeys(finalists)), len(self.examples))

        def merit(point: Point) -> float:
            psnr = _at_best(finals[point])
            return _sure_gain(psnr - _at_best(finals[start])) if relative else float(psnr.mean())

        winner = max(finals, key=merit)
        return winner, finals[winner].mean(0)

    def _run(
        self, trials: Sequence[tuple[Point, int]], iterations: int, relative: bool
    ) -> dict[tuple[Point, int], list[float]]:
        """A trial is a point and an example's position."""
        own = ranks.own(trials) if self.together else trials
        curves: dict[tuple[Point, int], list[float]] = {}
        for positions, batch in in_batches([self.examples[i] for _, i in own], self.device):
            tried = [own[position] for position in positions]
            points = [point for point, _ in tried]
            if relative:
                shift = self.lattice.shift(points).to(self.device)
                choices: Choices = self.lattice.actions.decode(self.lattice.actions.default(batch.problem) + shift)
            else:
                choices = self.lattice.choices(points, self.device)
            curves.update(zip(tried, settled_curves(self.solver, batch, iterations, choices), strict=True))
        parts = ranks.gather(curves) if self.together else [curves]
        return {trial: curve for part in parts for trial, curve in part.items()}


def _at_best(curves: np.ndarray) -> np.ndarray:
    """Each example's PSNR at the iteration where their mean is highest."""
    return curves[:, curves.mean(0).argmax()]


def _sure_gain(gains: np.ndarray) -> float:
    """The mean less its standard error. Near good defaults, a few examples can show a gain by chance."""
    return float(gains.mean() - gains.std() / np.sqrt(max(len(gains) - 1, 1)))


def settled_curves(solver: Solver, batch: Examples, iterations: int, choices: Choices) -> list[list[float]]:
    """Each sample's PSNR after 1, 2, … iterations with its own constant choices. Once it has settled, it is held."""
    trials = _Trials(iterations, choices)
    history = trials.history
    solve(solver, batch.problem, trials, watch=lambda image: history.append(batch.psnr(image)))
    rest = [history[-1]] * (iterations + 1 - len(history))
    return torch.stack(history[1:] + rest, 1).tolist()


class _Trials(Controller):
    """Stops each sample once the PSNRs that are added to `history` have settled."""

    def __init__(self, iterations: int, choices: Choices) -> None:
        self.max_iterations = iterations
        self.choices = choices
        self.history: list[Tensor] = []

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor | None, Choices]:
        choices = {name: values[progress.position] for name, values in self.choices.items()}
        if iteration < 3:
            return None, choices
        changes = torch.stack(self.history[-4:]).diff(dim=0)
        return (changes.abs() < SETTLED).all(0)[progress.position], choices
