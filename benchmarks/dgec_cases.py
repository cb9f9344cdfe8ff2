"""What the benchmarks of D-GEC share: simulated cases, tuning on validation ones, and rows of a table."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from protocol import row

from tfpnp.data.dataset import Case, evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.evaluation.scoring import Method, Score, always, score_cases
from tfpnp.evaluation.tuner import Tuner
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller, Schedule

CPU = torch.device("cpu")
HEADINGS = ("Method", "PSNR", "Worst", "Denoiser calls", "Diverged", "Lead of the first row", "Least")


def parser_for(description: str, cases: int, size: int = 128) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("test", help="a folder of images to score on")
    parser.add_argument("validation", help="a folder of images to tune on")
    parser.add_argument("--cases", type=int, default=cases)
    parser.add_argument("--size", type=int, default=size)
    parser.add_argument("--policy", type=Path, help="by default the shipped one")
    return parser


def lines(acceleration: float) -> dict:
    """The conditions of Shastri et al."""
    return {"masks": ["lines"], "coils": [8], "acceleration": [acceleration, acceleration], "snr": 40}


@dataclass
class Cases:
    test: list[Case]
    validation: list[Case]

    @classmethod
    def of(cls, arguments: argparse.Namespace, validation_cases: int, **conditions) -> "Cases":
        settings = DataSettings(arguments.test, arguments.validation, size=arguments.size, **conditions)
        test, validation = evaluation_sets(settings)
        return cls(list(test.cases(arguments.cases, seed=0)), list(validation.cases(validation_cases)))

    def tuned(self, solver: Solver, iterations: int, start: tuple[int, ...] | None = None) -> Schedule:
        """As the baseline `tuned_constant`. Its search takes less time from a `start` on its lattice near the end."""
        tuner = Tuner(solver, [case.example for case in self.validation], CPU)
        tuner.lattice.start = start or tuner.lattice.start
        return tuner.constant(iterations)

    def scores(self, solver: Solver, controller: Controller) -> list[Score]:
        return score_cases(Method(solver.name, solver, always(controller)), self.test, CPU)


class Comparison:
    """Prints a row for each method. The first is the one that the others are compared with."""

    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self.first: np.ndarray | None = None

    def add(self, name: str, solver: Solver, controller: Controller) -> None:
        scores = self.cases.scores(solver, controller)
        psnr = np.array([score.psnr for score in scores])
        if isinstance(controller, Schedule):
            name += "".join(f", `{key}` {values[0]:.2g}" for key, values in controller.values.items())
        leads = ["", ""]
        if self.first is None:
            self.first = psnr
        else:
            leads = [f"{np.mean(self.first - psnr):+.2f}", f"{np.min(self.first - psnr):+.2f}"]
        calls = np.mean([score.denoiser_calls for score in scores])
        diverged = sum(score.diverged for score in scores)
        row(name, f"{psnr.mean():.2f}", f"{psnr.min():.2f}", f"{calls:.1f}", diverged, *leads)
