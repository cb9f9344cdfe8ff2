"""Running one method on some cases."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tfpnp.data.dataset import Case
from tfpnp.data.examples import Examples, in_batches, psnr
from tfpnp.evaluation.metrics import object_mask, ssim
from tfpnp.solvers import Parameter, Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve


@dataclass(frozen=True)
class Method:
    """A solver, and the controller that it gets for each case.

    Attributes:
        setup: Policies that differ in solver or denoiser each get baselines of their own, which share this number.
        configuration: A policy has one, which it shares with those that differ only in seed. A baseline has none.
    """

    name: str
    solver: Solver
    controller: Callable[[Case], Controller]
    description: str = ""
    sees_truth: bool = False
    setup: int = 0
    configuration: str | None = None


class Errors(NamedTuple):
    """Sums over a slice, in units of the peak, which add up over a volume."""

    squared: float
    energy: float
    squared_in_object: float
    object_pixels: int

    @classmethod
    def of(cls, image: np.ndarray, truth: np.ndarray) -> "Errors":
        squared = np.square(image - truth, dtype=float)
        inside = object_mask(truth)
        return cls(squared.sum(), np.square(truth, dtype=float).sum(), squared[inside].sum(), inside.sum())


@dataclass(frozen=True)
class Score:
    """One method on one slice.

    Attributes:
        curve: PSNR after 0, 1, … steps, each of `iterations_per_step` and `calls_per_step` denoiser calls.
        parameters: The values chosen, (iterations, size).
        defaults: What each of the solver's parameters would have been.
        image: As it is shown, as a share of the peak.
    """

    method: str
    psnr: float
    ssim: float
    errors: Errors
    iterations: int
    denoiser_calls: int
    seconds: float
    diverged: bool
    curve: np.ndarray
    iterations_per_step: int
    calls_per_step: int
    parameters: dict[str, np.ndarray]
    defaults: dict[Parameter, float]
    image: np.ndarray | None

    def cut_short(self, iterations: float) -> "Score":
        """With the PSNR and the cost that it would have had with this limit. The rest stays."""
        if iterations >= self.iterations:
            return self
        steps = int(iterations // self.iterations_per_step)
        return replace(
            self,
            psnr=float(self.curve[steps]),
            iterations=steps * self.iterations_per_step,
            denoiser_calls=steps * self.calls_per_step,
        )


def scaled_truth(examples: Examples) -> np.ndarray:
    """(batch, height, width), as a share of the peak."""
    return (examples.truth / examples.peak.view(-1, 1, 1)).cpu().numpy()


def always(controller: Controller) -> Callable[[Case], Controller]:
    """For a method that has one controller for all cases."""
    return lambda case: controller


def score_cases(method: Method, cases: Sequence[Case], device: torch.device) -> list[Score]:
    """Scores in the order of the cases. Those that share a controller and a layout run as batches."""
    sharing = defaultdict(list)
    for index, case in enumerate(cases):
        sharing[method.controller(case)].append(index)
    scores: dict[int, Score] = {}
    for controller, indices in sharing.items():
        for positions, batch in in_batches([cases[i].example for i in indices], device):
            scores.update(zip((indices[p] for p in positions), _score_batch(method, controller, batch), strict=True))
    return [scores[index] for index in range(len(cases))]


def _score_batch(method: Method, controller: Controller, batch: Examples) -> list[Score]:
    """The batch's time, less that spent on scoring, is shared among its samples by their iterations."""
    curve: list[Tensor] = []
    scoring = 0.0

    def clock() -> float:
        if batch.problem.device.type == "cuda":
            torch.cuda.synchronize(batch.problem.device)
        return time.perf_counter()

    def watch(image: Tensor) -> None:
        nonlocal scoring
        began = clock()
        curve.append(batch.psnr(image))
        scoring += clock() - began

    began = clock()
    solution = solve(method.solver, batch.problem, controller, watch=watch)
    seconds = clock() - began - scoring
    magnitude = batch.read_out(solution.image)
    curves = torch.stack(curve, 1).cpu().numpy()
    has_reference = batch.readout.has_reference
    similarity = ssim(magnitude, batch.truth, batch.peak).tolist() if has_reference else [math.nan] * len(batch)
    iterations, stride = solution.iterations.tolist(), controller.iterations_per_step
    final = psnr(magnitude, batch.truth, batch.peak).tolist()
    calls = method.solver.denoiser_calls * solution.image.shape[1]
    images, truths = (magnitude / batch.peak.view(-1, 1, 1)).cpu().numpy(), scaled_truth(batch)
    shown = images if has_reference else batch.shown(solution.image).cpu().numpy()
    defaults = {p: p.default_for(batch.problem)[:, 0].tolist() for p in method.solver.parameters}
    return [
        Score(
            method=method.name,
            psnr=final[i],
            ssim=similarity[i],
            errors=Errors.of(images[i], truths[i]),
            iterations=count,
            denoiser_calls=count * calls,
            seconds=seconds * max(count, 1) / sum(max(n, 1) for n in iterations),
            diverged=bool(solution.diverged[i]),
            curve=curves[i, : math.ceil(count / stride) + 1],
            iterations_per_step=stride,
            calls_per_step=stride * calls,
            parameters={name: values[i, :count].cpu().numpy() for name, values in solution.parameters.items()},
            defaults={parameter: values[i] for parameter, values in defaults.items()},
            image=shown[i],
        )
        for i, count in enumerate(iterations)
    ]
