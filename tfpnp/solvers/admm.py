"""Plug-and-play ADMM."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.shared import MU, blend, strength
from tfpnp.transforms.wavelets import HAAR


@dataclass(frozen=True)
class AdmmState:
    fitted: Tensor
    denoised: Tensor
    dual: Tensor
    change: Tensor
    count: Tensor

    @property
    def residual(self) -> Tensor:
        return self.fitted - self.denoised


class PlainAdmm(Solver[AdmmState]):
    """The iteration that every ADMM here shares; subclasses choose its penalty μ and its map f.

        x ← argmin ‖y − A x‖² + μ ‖x − (v − u)‖²
        v ← f(x + u)
        u ← u + x − v

    Here u is the scaled dual variable, and v is the result.
    """

    observed = ("residual", "dual", "change")

    def start(self, problem: Problem) -> AdmmState:
        zeros = torch.zeros_like(problem.backprojection)
        return AdmmState(problem.zero_filled, problem.zero_filled, zeros, zeros, torch.zeros_like(problem.scale))

    def step(self, problem: Problem, state: AdmmState, parameters: Parameters) -> AdmmState:
        fitted, noisy = self.fit(problem, state, parameters)
        denoised = self.prox(problem, noisy, state, parameters)
        return AdmmState(fitted, denoised, noisy - denoised, denoised - state.denoised, state.count + 1)

    def fit(self, problem: Problem, state: AdmmState, parameters: Parameters) -> tuple[Tensor, Tensor]:
        """x, and x + u."""
        # At a fixed point x = v, so v is the warm start.
        penalty = self.penalty(problem, parameters)
        fitted = problem.data_step(state.denoised - state.dual, penalty, start=state.denoised, steps=self.cg_steps)
        return fitted, fitted + state.dual

    def penalty(self, problem: Problem, parameters: Parameters) -> Tensor:
        return parameters.mu

    def prox(self, problem: Problem, image: Tensor, state: AdmmState, parameters: Parameters) -> Tensor:
        return self.denoise(problem, image, parameters.eta)

    def image(self, state: AdmmState) -> Tensor:
        return state.denoised


class Admm(PlainAdmm):
    """PnP-ADMM (Venkatakrishnan, Bouman and Wohlberg 2013) with μ and η untied (Wei et al. 2020).

    η is the standard deviation that the denoiser is told, and `colour` multiplies it in each Haar subband. Before the
    iteration, v gains `momentum` times its last change and u is multiplied by `dual_weight`. After the data step, x is
    replaced by v + `relaxation` (x − v).

    Attributes:
        flips: The denoiser sees the image another way up at each iteration, which averages out some of its errors.
    """

    name = "admm"
    option_names = ("cg_steps", "flips")
    flips = False
    parameters = (
        MU,
        strength(0.16, 0.3),
        Parameter("relaxation", 0.4, 3.0, default=1.0, further=True),
        Parameter("dual_weight", 0.0, 1.5, default=1.0, further=True),
        Parameter("momentum", -0.5, 1.0, default=0.0, further=True),
        Parameter("colour", 0.25, 4.0, default=1.0, size=HAAR.subbands, further=True),
    )

    def fit(self, problem: Problem, state: AdmmState, parameters: Parameters) -> tuple[Tensor, Tensor]:
        ahead = state.denoised + parameters.momentum * state.change
        dual = parameters.dual_weight * state.dual
        fitted = problem.data_step(ahead - dual, self.penalty(problem, parameters), start=ahead, steps=self.cg_steps)
        return fitted, blend(ahead, fitted, parameters.relaxation) + dual

    def prox(self, problem: Problem, image: Tensor, state: AdmmState, parameters: Parameters) -> Tensor:
        noise_std = parameters.eta * parameters.colour
        if not self.flips:
            return self.denoise(problem, image, noise_std)
        return self.denoise(problem, image, noise_std, flip=state.count)


class TiedAdmm(PlainAdmm):
    """PnP-ADMM as it follows from MAP estimation: μ = σ² / η²."""

    name = "admm_tied"
    parameters = (strength(0.16, 0.3),)

    def penalty(self, problem: Problem, parameters: Parameters) -> Tensor:
        return (problem.working_noise / parameters.eta) ** 2
