"""From the measurements of any linear operator, or of a non-linear model, to images."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.arrays import Array, as_tensor, default_dtype
from tfpnp.denoisers import Denoiser
from tfpnp.errors import require
from tfpnp.hardware import choose_device
from tfpnp.physics.adapters import FunctionPair, as_operator
from tfpnp.physics.checks import check_laws, image_like
from tfpnp.physics.nonlinear import NonlinearModel
from tfpnp.physics.operators import Operator, reached
from tfpnp.physics.problem import Domain, Problem
from tfpnp.solvers import Solver
from tfpnp.training.adaptation import adapt_denoiser, representatives, require_adaptable
from tfpnp.trust.assessment import Assessment, assess, psnr_of
from tfpnp.trust.misfit import MisfitWarning, describe_misfit
from tfpnp.trust.uncertainty import locate_error
from tfpnp.tuning import loop
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.noise_level import find_noise_level


@dataclass(frozen=True)
class SolveResult:
    """What `solve` returns. For a batch of several, `parameters` is a list and the numbers are arrays.

    Attributes:
        image: (batch, planes, H, W) in the user's units. It is real unless the domain is complex.
        iterations: Of the solver.
        denoiser_calls: For the image itself, without those that found the noise level.
        parameters: By name, what was chosen at each iteration: (iterations,) or (iterations, size).
        noise_std: As given; or the level that worked best, which can differ severalfold from the true one.
            None for photon counts.
        diverged: The solver blew up, and the image is its first estimate.
        predicted_psnr: In dB over the whole image, or its magnitude if complex. The peak is the image's own, or 1 in
            the domain `unit`. None for a non-linear model, whose error is not predicted.
        error_map: With `uncertainty`, the root mean square error to expect at each pixel: real, shaped like the image.
    """

    image: Array
    iterations: int | np.ndarray
    denoiser_calls: int | np.ndarray
    parameters: dict[str, np.ndarray] | list[dict[str, np.ndarray]]
    noise_std: float | np.ndarray | None
    diverged: bool | np.ndarray
    predicted_psnr: float | np.ndarray | None
    error_map: Array | None


@torch.no_grad()
def solve(
    measurements: Array,
    operator: Any,
    noise_std: float | Array | None = None,
    domain: str | None = None,
    solver: str | Solver = "admm",
    denoiser: str | Path | Denoiser | None = None,
    policy: str | Path | Controller | None = None,
    device: str | torch.device | None = None,
    *,
    adapt: bool = False,
    uncertainty: bool = False,
) -> SolveResult:
    """Recover x from y = A x + noise for any linear A, or from magnitudes or photon counts.

    Args:
        measurements: NumPy or torch, real or complex, with the batch first. The image is of the same kind.
        operator: An `Operator`, a linear DeepInverse physics, or a pair (forward, adjoint) of functions on torch
            batches, whose images are (batch, 1, H, W). It may have any norm, and is run where the measurements are.
            Or a `NonlinearModel`, such as `CodedDiffraction` or `SinglePhoton`, which takes neither `adapt` nor
            `uncertainty`.
        noise_std: Of a measurement, or of each of its real and imaginary parts: one number, or one for each sample.
            By default it is found from the measurements, which for a linear operator takes two to five more solves.
        domain: `complex`, `real`, `positive`, or `unit` for [0, 1]. By default the adjoint's type decides, and a
            non-linear model's images are positive.
        solver: A name, `module:Class` or an object.
        denoiser: A name, a file, `module:name` or an object; by default the policy's.
        policy: A file, a run folder, `module:name` or any controller; by default the solver's shipped policy, or its
            defaults.
        device: Where the solver runs; by default that of a CUDA tensor, else CUDA where there is one.
        adapt: First fine-tune a copy of the denoiser on these measurements, which takes up to about 35 more solves.
        uncertainty: Add `error_map`, which takes four more solves.

    Warns:
        MisfitWarning: For a sample whose measurements the operator cannot explain.

    Raises:
        ValueError: For bad arrays, and for an operator that fails `check_operator`.
    """
    given = _checked(measurements)
    level = None if noise_std is None else _levels(noise_std, len(given))
    chosen = choose_device(given.device if device is None and given.is_cuda else device)
    choose = partial(choose_controller, solver, denoiser, policy)
    if isinstance(operator, NonlinearModel):
        name = type(operator).__name__
        require(not adapt, f"adapt needs a linear operator, whose measurements can be held out, and not {name}")
        require(not uncertainty, f"uncertainty needs a linear operator; the error cannot be predicted for {name}")
        with default_dtype(torch.float32):
            solved = _solve_nonlinear(given, operator, level, domain, choose, chosen)
    else:
        operator = as_operator(operator)
        if isinstance(operator, FunctionPair):  # The caller's functions may rely on the caller's default.
            operator = FunctionPair(
                *map(default_dtype(torch.get_default_dtype()), (operator.forward, operator.adjoint))
            )
        with default_dtype(torch.float32):
            solved = _solve_linear(given, operator, level, domain, choose, chosen, adapt=adapt, uncertainty=uncertainty)
    _warn(solved)
    return _result(solved, measurements)


@dataclass(frozen=True)
class _Solved:
    """A batch on the solver's device, in the user's units and types. What does not apply is None."""

    solver: Solver
    solution: loop.Solution
    image: Tensor
    misfits: list[str | None]
    noise_std: Tensor | None
    predicted_psnr: Tensor | None = None
    error_map: Tensor | None = None


def _solve_linear(
    measurements: Tensor,
    operator: Operator,
    noise_std: Tensor | None,
    domain: str | None,
    choose: Callable[..., tuple[Solver, Controller]],
    device: torch.device,
    *,
    adapt: bool,
    uncertainty: bool,
) -> _Solved:
    like = image_like(operator, measurements)
    check_laws(operator, like, measurements)
    domain = Domain.named(domain or ("complex" if like.is_complex() else "real"))
    solver, controller = choose(modality=operator.modality, domain=domain)
    if adapt:
        require_adaptable(solver)

    # Told a level of 1, the problem's noise_std is the factor from the user's units to its own.
    problem = Problem.normalised(operator, _where_reached(operator, measurements, like), 1.0, domain=domain, like=like)
    problem = batches.to_device(problem, device)
    factor = problem.noise_std
    level = find_noise_level(solver, problem, controller) if noise_std is None else factor * noise_std.to(factor)
    problem = replace(problem, noise_std=level)

    if adapt:
        samples = batches.split(problem, len(problem))
        solver, controller = adapt_denoiser(solver, controller, [samples[i] for i in representatives(len(samples))])
    solution = loop.solve(solver, problem, controller)
    assessment = assess(problem, solution.image)
    error_map = None
    if uncertainty:
        located = locate_error(solver, controller, problem, solution.image, assessment.squared_error)
        error_map = (located.sqrt() * problem.scale).to(like.real.dtype)
    return _Solved(
        solver=solver,
        solution=solution,
        image=problem.restored(solution.image).to(like.real.dtype if problem.real else like.dtype),
        misfits=[describe_misfit(values) for values in assessment.misfit.tolist()],
        noise_std=level / factor,
        predicted_psnr=_predicted_psnr(problem, solution.image, assessment),
        error_map=error_map,
    )


def _solve_nonlinear(
    measurements: Tensor,
    model: NonlinearModel,
    noise_std: Tensor | None,
    domain: str | None,
    choose: Callable[..., tuple[Solver, Controller]],
    device: torch.device,
) -> _Solved:
    domain = Domain.named(domain or "positive")
    solver, controller = choose(modality=model.modality, domain=domain)
    problem = model.problem(measurements.to(device), None if noise_std is None else noise_std.to(device), domain)
    solution = loop.solve(solver, problem, controller)
    image = problem.restored(solution.image)
    return _Solved(
        solver=solver,
        solution=solution,
        image=image.to(torch.promote_types(image.dtype, measurements.dtype)),
        misfits=model.misfits(problem, solution.image),
        noise_std=model.noise_std(problem),
    )


def _warn(solved: _Solved) -> None:
    level = 4  # The caller of `solve`, beyond its decorator.
    if solved.solution.diverged.any():
        which = solved.solution.diverged.nonzero()[:, 0].tolist()
        message = f"{solved.solver.name} diverged on samples {which}, which keep their first estimate"
        warnings.warn(message, RuntimeWarning, level)
    for sample, misfit in enumerate(solved.misfits):
        if misfit:
            warnings.warn(misfit if len(solved.image) == 1 else f"sample {sample}: {misfit}", MisfitWarning, level)


def _result(solved: _Solved, measurements: Array) -> SolveResult:
    """In the measurements' kind of array, and without a batch axis for the numbers of one sample."""
    solution, single = solved.solution, len(solved.image) == 1

    def images(values: Tensor) -> Array:
        return values.to(measurements.device) if isinstance(measurements, Tensor) else values.cpu().numpy()

    def numbers(values: Tensor | None) -> Any:
        if values is None:
            return None
        return values.item() if single else values.flatten().cpu().numpy()

    parameters = solution.parameters_by_sample()
    return SolveResult(
        image=images(solved.image),
        iterations=numbers(solution.iterations),
        denoiser_calls=numbers(solution.iterations * solved.solver.denoiser_calls * solved.image.shape[1]),
        parameters=parameters[0] if single else parameters,
        noise_std=numbers(solved.noise_std),
        diverged=numbers(solution.diverged),
        predicted_psnr=numbers(solved.predicted_psnr),
        error_map=None if solved.error_map is None else images(solved.error_map),
    )


def _predicted_psnr(problem: Problem, image: Tensor, assessment: Assessment) -> Tensor:
    peak = 1 / problem.scale.flatten() if problem.domain is Domain.unit else image.abs().amax((1, 2, 3))
    return psnr_of(assessment.squared_error.mean((1, 2, 3)), peak)


def _checked(measurements: Array) -> Tensor:
    values = as_tensor(measurements, "measurements")
    shape = tuple(values.shape)
    require(values.ndim >= 2 and values.numel(), f"measurements must be (batch, ...), but have shape {shape}")
    require(values.isfinite().all(), "the measurements hold NaN or infinite values")
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _where_reached(operator: Operator, measurements: Tensor, image: Tensor) -> Tensor:
    """Noise that was added in the gaps of a mask is no measurement."""
    return measurements * reached(operator, image)


def _levels(noise_std: float | Array, count: int) -> Tensor:
    levels = as_tensor(noise_std, "noise_std").flatten()
    require(len(levels) in (1, count), f"noise_std has {len(levels)} values, but the batch has {count} samples")
    sound = not levels.is_complex() and levels.isfinite().all() and (levels >= 0).all()
    require(sound, "noise_std must be real, finite and not negative")
    return levels.view(-1, 1, 1, 1).expand(count, 1, 1, 1)
