"""Least squares, ℓ1-wavelet and total variation. None calls the plug-in denoiser."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.denoisers.thresholding import DAUBECHIES, soft_threshold
from tfpnp.denoisers.total_variation import tv_prox
from tfpnp.physics.problem import Problem
from tfpnp.solvers.admm import AdmmState, PlainAdmm
from tfpnp.solvers.base import Parameter, Parameters
from tfpnp.solvers.fista import Fista
from tfpnp.solvers.shared import MU, Iterate, IterateSolver

WEIGHT = Parameter("weight", 1e-5, 0.5, default=1.2, noise_power=1.3)
PENALTY = replace(MU, default=2.0, noise_power=0.7, further=True)


class CgSense(IterateSolver):
    """argmin ‖y − A x‖² + μ ‖x‖² by conjugate gradients (Pruessmann et al. 2001), restarted at each iteration."""

    name = "cg_sense"
    iterations = 4
    denoiser_calls = 0
    cg_steps = 8
    parameters = (Parameter("mu", 1e-5, 1.0, default=1.5, noise_power=1.0),)

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        image = problem.data_step(torch.zeros_like(state.image), parameters.mu, start=state.image, steps=self.cg_steps)
        return state.moved(problem.constrain(image), image)


def l1_prox(image: Tensor, threshold: Tensor) -> Tensor:
    """Of threshold × ‖Ψ x‖₁, with Daubechies-4 at 4 levels. It is exact for sides that are multiples of 16."""
    return DAUBECHIES.synthesise([soft_threshold(band, threshold) for band in DAUBECHIES.analyse(image)], image.shape)


class L1Admm(PlainAdmm):
    """argmin ½ ‖y − A x‖² + weight ‖Ψ x‖₁ by ADMM."""

    name = "l1_admm"
    iterations = 40
    denoiser_calls = 0
    parameters = (WEIGHT, PENALTY)

    def prox(self, problem: Problem, image: Tensor, state: AdmmState, parameters: Parameters) -> Tensor:
        return problem.constrain(l1_prox(image, parameters.weight / parameters.mu))


class L1Fista(Fista):
    """The same objective by FISTA (Beck and Teboulle 2009).

    With `shifts`, as in BART, the wavelet grid moves from one iteration to the next, which hides its blocks.
    """

    name = "l1_fista"
    iterations = 100
    denoiser_calls = 0
    option_names = ("cg_steps", "shifts")
    shifts = True
    parameters = (WEIGHT, replace(Fista.parameters[0], further=True))

    def prox(self, problem: Problem, image: Tensor, state: Iterate, parameters: Parameters) -> Tensor:
        if not self.shifts:
            return problem.constrain(l1_prox(image, parameters.step * parameters.weight))
        shift = state.count.long()
        shrunk = l1_prox(_roll(image, 5 * shift, 3 * shift + shift // 16), parameters.step * parameters.weight)
        return problem.constrain(_roll(shrunk, -5 * shift, -3 * shift - shift // 16))


@dataclass(frozen=True)
class TvState(AdmmState):
    field: Tensor


class TvAdmm(PlainAdmm):
    """argmin ½ ‖y − A x‖² + weight Σ|∇x| by ADMM. The TV step goes on from its last dual field, so it becomes exact."""

    name = "tv_admm"
    iterations = 40
    denoiser_calls = 0
    inner_steps = 5
    parameters = (replace(WEIGHT, default=0.8), PENALTY)

    def start(self, problem: Problem) -> TvState:
        image = problem.backprojection
        return TvState(**vars(super().start(problem)), field=image.new_zeros(*image.shape, 2))

    def step(self, problem: Problem, state: AdmmState, parameters: Parameters) -> TvState:
        assert isinstance(state, TvState)
        fitted, noisy = self.fit(problem, state, parameters)
        smooth, field = tv_prox(noisy, parameters.weight / parameters.mu, state.field, self.inner_steps)
        smooth = problem.constrain(smooth)
        return TvState(fitted, smooth, noisy - smooth, smooth - state.denoised, state.count + 1, field)


def _roll(image: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """A circular shift of each sample by its own amounts."""
    rows, columns = (torch.arange(side, device=image.device) for side in image.shape[2:])
    image = image.gather(2, ((rows[:, None] - down) % len(rows)).expand(image.shape))
    return image.gather(3, ((columns - across) % len(columns)).expand(image.shape))
