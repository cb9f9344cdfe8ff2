"""Regularisation by denoising (Romano, Elad and Milanfar 2017; Reehorst and Schniter 2019).

Every solver here seeks the x with Aᴴ(A x − y) + μ (x − f(x; η)) = 0. `inertia` is the papers' L, the penalty of the
inner splitting as a multiple of μ.
"""

from dataclasses import replace

from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.admm import AdmmState, PlainAdmm
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.consensus import DAMPING, Consensus, ConsensusState
from tfpnp.solvers.shared import MU, STEP, Iterate, IterateSolver, blend, strength

WEIGHT, ETA = replace(MU, default=8.0), strength(0.3, 0.65)
INERTIA = Parameter("inertia", 0.1, 5.0, default=1.0, further=True)


def red_prox(solver: Solver, problem: Problem, image: Tensor, last: Tensor, parameters: Parameters) -> Tensor:
    """One fixed-point step from `last` towards ((1 + 1/L) I − f / L)⁻¹ image."""
    return blend(image, solver.denoise(problem, last, parameters.eta), 1 / (1 + parameters.inertia))


class RedGradientDescent(IterateSolver):
    """x ← x − step / (1 + μ) × the left-hand side."""

    name = "red_gd"
    iterations = 60
    parameters = (replace(WEIGHT, default=20.0), ETA, replace(STEP, default=1.8, further=True))

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        denoised = self.denoise(problem, state.image, parameters.eta)
        slope = problem.gradient(state.image) + parameters.mu * (state.image - denoised)
        return state.moved(problem.constrain(state.image - parameters.step / (1 + parameters.mu) * slope), denoised)


class RedFixedPoint(IterateSolver):
    """x ← argmin ‖y − A x‖² + μ ‖x − f(x_last; η)‖²."""

    name = "red_fp"
    parameters = (WEIGHT, ETA)

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        denoised = self.denoise(problem, state.image, parameters.eta)
        fitted = problem.data_step(denoised, parameters.mu, start=denoised - state.lead, steps=self.cg_steps)
        return state.moved(problem.constrain(fitted), denoised)


class RedAccelerated(IterateSolver):
    """x ← the data step about v with weight μ L; z ← x plus Nesterov's momentum; v ← z + (f(z; η) − z) / L."""

    name = "red_apg"
    parameters = (WEIGHT, ETA, replace(INERTIA, low=0.7))

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        weight = parameters.mu * parameters.inertia
        image = problem.constrain(problem.data_step(state.ahead, weight, start=state.ahead, steps=self.cg_steps))
        noisy = state.accelerated(image)
        return state.moved(image, blend(noisy, self.denoise(problem, noisy, parameters.eta), 1 / parameters.inertia))


class RedAdmm(PlainAdmm):
    """Inexact ADMM: the penalty is μ L, and the regulariser's step is one fixed-point iteration."""

    name = "red_admm"
    parameters = (WEIGHT, ETA, replace(INERTIA, default=0.2))

    def penalty(self, problem: Problem, parameters: Parameters) -> Tensor:
        return parameters.mu * parameters.inertia

    def prox(self, problem: Problem, image: Tensor, state: AdmmState, parameters: Parameters) -> Tensor:
        return problem.constrain(red_prox(self, problem, image, state.denoised, parameters))


class RedConsensus(Consensus):
    """Mann iteration with the two agents of RED's ADMM."""

    name = "red_ce"
    parameters = (WEIGHT, ETA, replace(INERTIA, default=0.3), DAMPING)

    def agents(self, problem: Problem, state: ConsensusState, parameters: Parameters) -> tuple[Tensor, Tensor]:
        weight = parameters.mu * parameters.inertia
        fitted = problem.data_step(state.to_data, weight, start=state.image, steps=self.cg_steps)
        return fitted, problem.constrain(red_prox(self, problem, state.to_prior, state.image, parameters))
