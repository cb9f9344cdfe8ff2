"""Denoising approximate message passing."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.denoisers import Noise
from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.divergence import denoiser_divergences
from tfpnp.transforms.algebra import dot, for_each_sample
from tfpnp.transforms.subbands import PIXELS, Subbands


@dataclass(frozen=True)
class DampState:
    """residual: y − A x plus the Onsager term, as measurements."""

    image: Tensor
    residual: Tensor
    removed: Tensor
    change: Tensor
    count: Tensor


class Damp(Solver[DampState]):
    """D-AMP (Metzler, Maleki and Baraniuk 2016) for the operator `gain` × A, which measures M real numbers:

        r ← x + gain² Aᴴ z
        x ← f(r; η × the root mean square of gain × z)
        z ← y − A x + z × (the total divergence of f) / M

    It follows state evolution with η = 1 and a gain that gives a random matrix columns of unit norm. On MRI it is a
    heuristic that diverges at that gain.
    """

    name = "damp"
    denoiser_calls = 2
    needs_least_squares = True
    parameters = (Parameter("gain", 0.5, 4.0, default=1.0), Parameter("eta", 0.2, 5.0, default=0.8))
    observed = ("removed", "change")

    def start(self, problem: Problem) -> DampState:
        zeros = torch.zeros_like(problem.backprojection)
        return DampState(problem.zero_filled, problem.measurements, zeros, zeros, torch.zeros_like(problem.scale))

    def step(self, problem: Problem, state: DampState, parameters: Parameters) -> DampState:
        parts = 2 if problem.measurements.is_complex() else 1
        measured = parts * (problem.measurements != 0).flatten(1).sum(1).clamp_min(1).view(-1, 1, 1, 1)
        last = state.image * (state.count > 0)  # The iteration starts from zero.
        noisy = last + parameters.gain**2 * problem.operator.adjoint(state.residual)
        std = parameters.gain * (dot(state.residual, state.residual).view_as(measured) / measured + 1e-20).sqrt()
        noise = Noise(parameters.eta * std, PIXELS)
        image = self.denoise(problem, noisy, noise)
        support = Subbands.of(PIXELS, image).support(problem.support)
        slope = denoiser_divergences(self.denoiser, problem, noisy, image, noise, support=support, count=state.count)
        onsager = slope * support.sum((1, 2, 3), keepdim=True) * problem.components / measured
        correction = for_each_sample(onsager, state.residual) * state.residual
        residual = problem.measurements - problem.operator.forward(image) + correction
        return DampState(image, residual, noisy - image, image - state.image, state.count + 1)

    def image(self, state: DampState) -> Tensor:
        return state.image
