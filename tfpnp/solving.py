"""From the measurements of any linear operator to images."""

import warnings
from dataclasses import dataclass, replace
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
from tfpnp.physics.checks import check_operator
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
        diverged: The solver blew up, and the image is its first estimate.
        predicted_psnr: In dB over the whole image, or its magnitude if complex. The peak is the image's own, or 1 in
            the domain `unit`.
        error_map: With `uncertainty`, the root mean square error to expect at each pixel: real, shaped like the image.
    """

    image: Array
    iterations: int | np.ndarray
    denoiser_calls: int | np.ndarray
    parameters: dict[str, np.ndarray] | list[dict[str, np.ndarray]]
    noise_std: float | np.ndarray
    diverged: bool | np.ndarray
    predicted_psnr: float | np.ndarray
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
    """Recover x from y = A x + noise, for any linear A.

    Args:
        measurements: NumPy or torch, real or complex, with the batch first. The image is of the same kind.
        operator: An `Operator`, a linear DeepInverse physics, or a pair (forward, adjoint) of functions on torch
            batches, whose images are (batch, 1, H, W). It may have any norm, and is run where the measurements are.
        noise_std: Of a measurement, or of each of its real and imaginary parts: one number, or one for each sample.
            By default it is found from the measurements, which takes two to five more solves.
        domain: `complex`, `real`, `positive`, or `unit` for [0, 1]. By default the adjoint's type decides.
        solver: A name, `module:Class` or an object.
        denoiser: A name, a file, `module:name` or an object; by default the policy's.
        policy: A file, a run folder, `module:name` or any controller; by default the solver's shipped policy, or its
            defaults.
        device: Where the solver runs; by default that of a CUDA tensor, else CUDA where there is one.
        adapt: First fine-tune a copy of the denoiser on these measurements, which takes up to about 25 more solves.
        uncertainty: Add `error_map`, which takes four more solves.

    Warns:
        MisfitWarning: For a sample whose measurements the operator cannot explain.

    Raises:
        ValueError: For bad arrays, and for an operator that fails `check_operator`.
    """
    given = _checked(measurements)
    operator = as_operator(operator)
    if isinstance(operator, FunctionPair):  # The caller's functions may rely on the caller's default.
        operator = FunctionPair(*map(default_dtype(torch.get_default_dtype()), (operator.forward, operator.adjoint)))
    with default_dtype(torch.float32):
        check_operator(operator, given)
        like = operator.adjoint(given)
        domain = Domain.named(domain or ("complex" if like.is_complex() else "real"))
        solver, controller = choose_controller(solver, denoiser, policy, modality=operator.modality, domain=domain)
        if adapt:
            require_adaptable(solver)

        # Told a level of 1, the problem's noise_std is the factor from the user's units to its own.
        problem = Problem.normalised(operator, _where_reached(operator, given, like), 1.0, domain=domain)
        chosen = choose_device(given.device if device is None and given.is_cuda else device)
        problem = batches.to_device(problem, chosen)
        factor = problem.noise_std
        if noise_std is None:
            level = find_noise_level(solver, problem, controller)
        else:
            level = factor * _levels(noise_std, len(given)).to(factor)
        problem = replace(problem, noise_std=level)

        if adapt:
            samples = batches.split(problem, len(problem))
            solver, controller = adapt_denoiser(solver, controller, [samples[i] for i in representatives(len(samples))])
        solution = loop.solve(solver, problem, controller)
        assessment = assess(problem, solution.image)
        error_map = None
        if uncertainty:
            located = locate_error(solver, controller, problem, solution.image, assessment.squared_error)
            error_map = (located.sqrt() * problem.scale).to(given.device, like.real.dtype)
    _warn(solver, solution, assessment)

    image = (solution.image * problem.scale).to(given.device)
    image = image.real.to(like.real.dtype).contiguous() if problem.real else image.to(like.dtype)
    iterations = solution.iterations.cpu().numpy()
    fields: dict[str, Any] = {
        "iterations": iterations,
        "denoiser_calls": iterations * solver.denoiser_calls * image.shape[1],
        "noise_std": (level / factor).flatten().cpu().numpy(),
        "diverged": solution.diverged.cpu().numpy(),
        "predicted_psnr": _predicted_psnr(problem, solution.image, assessment).cpu().numpy(),
    }
    parameters = [_chosen(solution, sample, count) for sample, count in enumerate(iterations)]
    if len(given) == 1:
        fields = {name: values.item() for name, values in fields.items()}
    as_given = isinstance(measurements, Tensor)
    return SolveResult(
        image=image if as_given else image.numpy(),
        parameters=parameters[0] if len(given) == 1 else parameters,
        error_map=error_map if as_given or error_map is None else error_map.numpy(),
        **fields,
    )


def _warn(solver: Solver, solution: loop.Solution, assessment: Assessment) -> None:
    level = 4  # The caller of `solve`, beyond its decorator.
    if solution.diverged.any():
        which = solution.diverged.nonzero()[:, 0].tolist()
        message = f"{solver.name} diverged on samples {which}, which keep their first estimate"
        warnings.warn(message, RuntimeWarning, level)
    for sample, values in enumerate(assessment.misfit.tolist()):
        if misfit := describe_misfit(values):
            warnings.warn(misfit if len(solution.image) == 1 else f"sample {sample}: {misfit}", MisfitWarning, level)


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
    return levels.view(-1, 1, 1, 1)


def _chosen(solution: loop.Solution, sample: int, iterations: int) -> dict[str, np.ndarray]:
    return {name: values[sample, :iterations].squeeze(1).cpu().numpy() for name, values in solution.parameters.items()}
