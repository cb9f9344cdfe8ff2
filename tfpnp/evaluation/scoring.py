"""Running one method on some cases."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tfpnp.data.dataset import Case
from tfpnp.data.examples import Examples, in_batches, psnr
from tfpnp.evaluation.metrics import ssim
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve


@dataclass(frozen=True)
class Method:
    """A solver, and the controller that it gets for each case."""

    name: str
    solver: Solver
    controller: Callable[[Case], Controller]
    description: str = ""
    sees_truth: bool = False


@dataclass(frozen=True)
class Score:
    """One method on one slice.

    curve: PSNR after 0, 1, … steps, each of `iterations_per_step` and `calls_per_step` denoiser calls.
    parameters: the values chosen, (iterations, size). image: the magnitude as a share of the peak.
    """

    method: str
    psnr: float
    ssim: float
    iterations: int
    denoiser_calls: int
    seconds: float
    diverged: bool
    curve: np.ndarray
    iterations_per_step: int
    calls_per_step: int
    parameters: dict[str, np.ndarray]
    image: np.ndarray | None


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
    curves, similarity = torch.stack(curve, 1).cpu().numpy(), ssim(magnitude, batch.truth, batch.peak).tolist()
    iterations, stride = solution.iterations.tolist(), controller.iterations_per_step
    final = psnr(magnitude, batch.truth, batch.peak).tolist()
    calls = method.solver.denoiser_calls * solution.image.shape[1]
    return [
        Score(
            method=method.name,
            psnr=final[i],
            ssim=similarity[i],
            iterations=count,
            denoiser_calls=count * calls,
            seconds=seconds * max(count, 1) / sum(max(n, 1) for n in iterations),
            diverged=bool(solution.diverged[i]),
            curve=curves[i, : count // stride + 1],
            iterations_per_step=stride,
            calls_per_step=stride * calls,
            parameters={name: values[i, :count].cpu().numpy() for name, values in solution.parameters.items()},
            image=(magnitude[i] / batch.peak[i]).cpu().numpy(),
        )
        for i, count in enumerate(iterations)
    ]
