"""The iteration that holds PnP-PGD, RED-PRO and accelerated RED."""

from dataclasses import replace

from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters
from tfpnp.solvers.shared import STEP, Iterate, IterateSolver, blend, strength

AVERAGING = Parameter("averaging", 0.05, 1.0, default=0.5, further=True)


class Unified(IterateSolver):
    """From Cohen, Elad and Milanfar (2021):

    v ← x − step Aᴴ(A x − y)
    z ← v + momentum (v − v_last)
    x ← (1 − averaging) z + averaging f(z; η)
    """

    name = "unified"
    iterations = 40
    parameters: tuple[Parameter, ...] = (
        STEP,
        strength(0.4, 0.8),
        Parameter("momentum", 0.0, 0.95, default=0.7, further=True),
        replace(AVERAGING, default=0.9),
    )

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        step, momentum, averaging = self.coefficients(state, parameters)
        descended = state.image - step * problem.gradient(state.image)
        noisy = descended + momentum * (descended - state.ahead)
        image = problem.constrain(blend(noisy, self.denoise(problem, noisy, parameters.eta), averaging))
        return state.moved(image, descended)

    def coefficients(self, state: Iterate, parameters: Parameters) -> tuple[Tensor | float, ...]:
        return parameters.step, parameters.momentum, parameters.averaging


class Pgd(Unified):
    """Proximal gradient descent: x ← f(x − step Aᴴ(A x − y); η)."""

    name = "pgd"
    parameters = (replace(STEP, default=1.5), strength(0.5, 0.8))

    def coefficients(self, state: Iterate, parameters: Parameters) -> tuple[Tensor | float, ...]:
        return parameters.step, 0.0, 1.0


class RedPro(Unified):
    """RED by fixed-point projection: hybrid steepest descent, whose k-th step is step / k^0.1."""

    name = "red_pro"
    parameters = (replace(STEP, default=1.9), strength(0.6, 0.8), AVERAGING)

    def coefficients(self, state: Iterate, parameters: Parameters) -> tuple[Tensor | float, ...]:
        return parameters.step * (state.count + 1) ** -0.1, 0.0, parameters.averaging
