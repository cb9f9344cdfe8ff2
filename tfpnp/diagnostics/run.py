"""What happens inside a run whose true image is known."""

import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from tfpnp.denoisers import Noise
from tfpnp.errors import require
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.transforms.algebra import power
from tfpnp.transforms.subbands import Subbands
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.loop import solve


@dataclass(frozen=True)
class RunDiagnosis:
    """How a run converges, and what its denoiser is given. If the solver calls no denoiser, only the first has rows.

    Attributes:
        fixed_point_residual: ‖x_k − x_{k−1}‖ / ‖x_k‖ for each step.
        predicted: (steps, 13) deviations of the denoiser's input error in each Haar subband, as it was told.
        true: The same as measured, within the problem's support.
        errors: For each step, the 13 subbands' real and imaginary errors, for QQ plots.
    """

    fixed_point_residual: np.ndarray
    predicted: np.ndarray
    true: np.ndarray
    errors: list[list[np.ndarray]]


def diagnose_run(solver: Solver, problem: Problem, truth: Tensor, controller: Controller | None = None) -> RunDiagnosis:
    """Solve one problem, and record each call of the denoiser.

    Args:
        solver: The one to watch.
        problem: A batch of one.
        truth: The complex true image in the problem's units, shaped like the solver's image.
        controller: By default the solver's defaults.
    """
    require(len(problem) == 1, f"diagnose one problem at a time, not {len(problem)}")
    basis = Subbands.of(HAAR, truth)
    support = basis.support(problem.support)
    images: list[Tensor] = []
    calls: dict[int, tuple[Tensor, Noise]] = {}

    def record(problem: Problem, image: Tensor, noise: Tensor | Noise, **options: Tensor) -> Tensor:
        calls[len(images)] = basis.analyse(image - truth), noise if isinstance(noise, Noise) else Noise(noise)
        return solver.denoise(problem, image, noise, **options)

    watched = copy.copy(solver)
    watched.denoise = record  # type: ignore[method-assign, assignment]
    solve(watched, problem, controller or Schedule(solver.iterations), watch=lambda image: images.append(image.clone()))

    def rows(values: list[Tensor]) -> np.ndarray:
        return np.array([value.flatten().tolist() for value in values]).reshape(-1, HAAR.subbands)

    def parts(error: Tensor) -> list[np.ndarray]:
        bands = (band[inside > 0] for band, inside in zip(basis.unpack(error), basis.unpack(support), strict=True))
        return [torch.view_as_real(band)[:, : problem.components].flatten().cpu().numpy() for band in bands]

    return RunDiagnosis(
        fixed_point_residual=np.array([float((b - a).norm() / b.norm().clamp_min(1e-30)) for a, b in pairwise(images)]),
        predicted=rows([noise.by_subband() for _, noise in calls.values()]),
        true=rows([(basis.mean(power(error), support) / problem.components).sqrt() for error, _ in calls.values()]),
        errors=[parts(error) for error, _ in calls.values()],
    )
