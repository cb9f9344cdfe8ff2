"""Tuning constant parameters, with a cache of everything tried."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from tfpnp import batches, ranks, storage
from tfpnp.data.examples import Examples, in_batches
from tfpnp.errors import reading
from tfpnp.evaluation.search import INTERVALS, Lattice, Point, climb
from tfpnp.hardware import cache_folder
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.fit import Fit
from tfpnp.tuning.loop import solve
from tfpnp.tuning.progress import Choices, Progress

STOP_TOLERANCE = 0.05  # dB


class ConstantTuner:
    """Finds the constant parameters and the stop with the best mean PSNR on some examples."""

    def __init__(self, solver: Solver, iterations: int, device: torch.device) -> None:
        self.solver, self.iterations, self.device, self.lattice = solver, iterations, device, Lattice(solver)
        recipe = (asdict(Fit.of(solver, "")), solver.parameters, iterations, INTERVALS, _source(type(solver)))
        self._folder = cache_folder() / "tuning" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]

    def tune(
        self,
        examples: Sequence[Examples],
        *,
        tolerance: float = STOP_TOLERANCE,
        label: str = "",
        together: bool = False,
    ) -> Schedule:
        """The best point, stopped at the first iteration within `tolerance` dB of its best.

        together: every rank makes this call with the same examples, and runs its share of them.
        """
        if not self.iterations:
            return Schedule(0)
        examples = ranks.own(examples) if together else examples
        files = [self._folder / f"{_digest(example)}.json" for example in examples]
        known = [_read(file) for file in files]

        def mean_curve(point: Point) -> np.ndarray:
            own = [curves[str(point)] for curves in known]
            return np.mean([curve for part in (ranks.gather(own) if together else [own]) for curve in part], 0)

        def score(points: list[Point]) -> list[float]:
            missing = [(i, point) for point in points for i, curves in enumerate(known) if str(point) not in curves]
            for positions, batch in in_batches([examples[i] for i, _ in missing], self.device):
                tried = [missing[position] for position in positions]
                for (i, point), curve in zip(tried, self._curves(batch, [point for _, point in tried]), strict=True):
                    known[i][str(point)] = curve
                bar.update(len(tried))
            for i in {i for i, _ in missing}:
                with storage.atomic(files[i]) as partial:
                    partial.write_text(json.dumps(known[i]))
            return [float(mean_curve(point).max()) for point in points]

        with tqdm(desc=label, unit=" runs", disable=not (label and ranks.is_first()), delay=1, mininterval=1) as bar:
            best = climb(self.lattice.start, score)
        curve = mean_curve(best)
        return Schedule(1 + int(np.argmax(curve >= curve.max() - tolerance)), **self.lattice.values(best))

    def _curves(self, batch: Examples, points: list[Point]) -> list[list[float]]:
        """Each sample's PSNR after 1, 2, … iterations at its own point."""
        curve: list[Tensor] = []
        controller = _EachItsOwn(self.iterations, self.lattice.choices(points, self.device))
        solve(self.solver, batch.problem, controller, watch=lambda image: curve.append(batch.psnr(image)))
        curve += [curve[-1]] * (self.iterations + 1 - len(curve))
        return torch.stack(curve[1:], 1).tolist()


class _EachItsOwn(Controller):
    def __init__(self, iterations: int, choices: Choices) -> None:
        self.max_iterations, self.choices = iterations, choices

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        return None, {name: values[progress.position] for name, values in self.choices.items()}


def _read(file: Path) -> dict[str, list[float]]:
    with reading(file):
        return json.loads(file.read_bytes()) if file.exists() else {}


def _digest(example: Examples) -> str:
    digest = hashlib.sha256(repr(batches.layout(example)).encode())

    def add(tensor: Tensor) -> Tensor:
        digest.update(tensor.cpu().resolve_conj().contiguous().numpy().data)
        return tensor

    batches.map_tensors(add, example)
    return digest.hexdigest()[:24]


@cache
def _source(solver: type) -> list[str]:
    """The code that a solver's results depend on, so that an edit or an upgrade is never met with stale results."""
    package = Path(__file__).parents[1]
    files = [
        file for part in ("physics", "solvers", "denoisers", "tuning") for file in sorted((package / part).glob("*.py"))
    ]
    return [file.read_text(encoding="utf-8") for file in files] + [inspect.getsource(inspect.unwrap(solver.step))]  # type: ignore[attr-defined]
