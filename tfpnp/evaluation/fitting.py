"""Fitting one schedule to a mix of problems, by gradient descent through the solver."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from tfpnp import ranks
from tfpnp.data.dataset import Dataset
from tfpnp.data.examples import Examples, in_batches
from tfpnp.errors import InputError, require
from tfpnp.evaluation.schedules import FittedSchedule, chosen_actions, offset_choices
from tfpnp.hardware import choose_device
from tfpnp.solvers import Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.progress import advance, begin

LEARNING_RATE = 0.04
GRADIENT_LIMIT = 3.0  # For one problem, in dB. It keeps a run that nearly diverges from steering the fit.


class NoGradientError(InputError):
    """The solver, its denoiser or the operator cannot be differentiated."""


def fit_schedule(
    solver: Solver,
    data: Dataset,
    iterations: int = 12,
    *,
    further: bool = True,
    steps: int = 180,
    batch_size: int = 2,
    start: FittedSchedule | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> FittedSchedule:
    """The schedule with the best mean PSNR after its last iteration, by Adam on problems drawn afresh at each step.

    Args:
        solver: With a denoiser that has a gradient.
        data: If its settings give a `crop`, images are varied and cropped as in training; else they stay as they are.
        iterations: The schedule's length.
        further: Fit the solver's further parameters too.
        steps: Of Adam.
        batch_size: Problems for each step. Under torchrun the ranks share them.
        start: A schedule of any length to begin from, in place of the defaults.
        seed: Of the problems.
        device: By default CUDA where there is one.

    Raises:
        NoGradientError: If PSNR has no gradient with respect to the parameters.
    """
    device = choose_device(device)
    actions = replace(chosen_actions(solver, further), iterations=iterations)
    require(actions.size > 0, f"{iterations} iterations of solver {solver.name} have no parameters to fit")
    if not solver.denoiser.differentiable and solver.denoiser_calls:
        raise NoGradientError("the denoiser has no gradient")
    first = torch.zeros(iterations, actions.size // iterations) if start is None else _stretched(start, iterations)
    basis = _basis(iterations)
    weights = torch.zeros(basis.shape[1], first.shape[1], requires_grad=True)
    optimiser = torch.optim.Adam([weights], betas=(0.8, 0.95), maximize=True)
    cropped = data.modality.settings.crop is not None

    label = f"Fitting a schedule of {iterations} iterations"
    for step in trange(steps, desc=label, unit="step", disable=not ranks.is_first(), delay=1, mininterval=1):
        generators = [np.random.default_rng([seed, step, sample]) for sample in ranks.own(range(batch_size))]
        examples = [data.draw(rng, training=cropped) for rng in generators]
        gradient = _gradient(solver, actions, first + basis @ weights.detach(), examples, device)
        weights.grad = basis.T @ torch.stack(ranks.gather(gradient)).sum(0)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, (steps - step) / (0.7 * steps))
        optimiser.step()
    offsets = first + basis @ weights.detach()
    return FittedSchedule(solver, offsets, further=further, modality=data.modality.name, seen=data.fingerprints)


def _basis(iterations: int) -> Tensor:
    """(iterations, iterations + 2): each iteration alone, and two ramps along which all of them move together."""
    ramp = torch.linspace(0, 1, iterations)[:, None]
    return torch.cat([torch.eye(iterations), ramp / 2, (1 - ramp) / 2], 1)


def _stretched(schedule: FittedSchedule, iterations: int) -> Tensor:
    return F.interpolate(schedule.offsets.T[None], iterations, mode="linear", align_corners=True)[0].T


def _gradient(
    solver: Solver, actions: Actions, offsets: Tensor, examples: Sequence[Examples], device: torch.device
) -> Tensor:
    """Of the examples' summed PSNR, with each one's share clipped. One that is not finite counts as zero."""
    total = torch.zeros_like(offsets)
    for _, batch in in_batches(examples, device):
        own = offsets.to(device).flatten().repeat(len(batch), 1).requires_grad_()
        try:
            with torch.enable_grad():
                choices = offset_choices(actions, batch.problem, own)
                progress = advance(solver, begin(solver, batch.problem), choices, actions.iterations)
                (gradient,) = torch.autograd.grad(batch.psnr(solver.image(progress.state)).sum(), own)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise NoGradientError(f"solver {solver.name} cannot be differentiated here: {reason}") from error
        clipped = gradient.nan_to_num(0, 0, 0).renorm(2, 0, GRADIENT_LIMIT)
        total += clipped.sum(0).view_as(offsets).cpu()
    return total
