"""Plug-and-play ADMM."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.physics.wavelets import HAAR
from tfpnp.solvers.base import Parameter, Parameters, Solver


@dataclass(frozen=True)
class AdmmState:
    fitted: Tensor
    denoised: Tensor
    dual: Tensor
    change: Tensor

    @property
    def residual(self) -> Tensor:
        return self.fitted - self.denoised


class Admm(Solver[AdmmState]):
    """PnP-ADMM (Venkatakrishnan, Bouman and Wohlberg 2013) with μ and η untied (Wei et al. 2020):

        x ← argmin ‖y − A x‖² + μ ‖x − (v − u)‖²
        v ← f(x + u; η)
        u ← u + x − v

    η is the standard deviation that the denoiser is told. The further parameters act as follows: before the
    iteration, v gains `momentum` times its last change and u is multiplied by `dual_weight`; after the first line,
    x is replaced by v + `relaxation` (x − v); and `colour` multiplies η in each Haar subband.
    """

    name = "admm"
    parameters = (
        Parameter("mu", 1e-3, 30.0, default=3.0, noise_power=0.75),
        Parameter("eta", 2e-3, 0.5, default=0.16, noise_power=0.3),
        Parameter("relaxation", 0.4, 3.0, default=1.0, further=True),
        Parameter("dual_weight", 0.0, 1.5, default=1.0, further=True),
        Parameter("momentum", -0.5, 1.0, default=0.0, further=True),
        Parameter("colour", 0.25, 4.0, default=1.0, size=HAAR.subbands, further=True),
    )
    observed = ("residual", "dual", "change")

    def start(self, problem: Problem) -> AdmmState:
        image, zeros = problem.constrain(problem.backprojection), torch.zeros_like(problem.backprojection)
        return AdmmState(image, image, zeros, zeros)

    def step(self, problem: Problem, state: AdmmState, parameters: Parameters) -> AdmmState:
        ahead = state.denoised + parameters.momentum * state.change
        dual = parameters.dual_weight * state.dual
        # At a fixed point x = v, so v is the warm start.
        fitted = problem.data_step(ahead - dual, parameters.mu, start=ahead, steps=self.cg_steps)
        noisy = ahead + parameters.relaxation * (fitted - ahead) + dual
        denoised = self.denoise(problem, noisy, parameters.eta * parameters.colour)
        return AdmmState(fitted, denoised, noisy - denoised, denoised - state.denoised)

    def image(self, state: AdmmState) -> Tensor:
        return state.denoised
