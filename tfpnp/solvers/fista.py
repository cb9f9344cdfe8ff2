"""Plug-and-play FISTA."""

from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters
from tfpnp.solvers.shared import Iterate, IterateSolver, strength


class Fista(IterateSolver):
    """x ← f(s − step Aᴴ(A s − y); η), then s ← x plus Nesterov's momentum (Kamilov, Mansour and Wohlberg 2017)."""

    name = "fista"
    parameters: tuple[Parameter, ...] = (Parameter("step", 0.1, 1.3, default=1.0), strength(0.4, 0.8))

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        descended = state.ahead - parameters.step * problem.gradient(state.ahead)
        image = self.prox(problem, descended, state, parameters)
        return state.moved(image, state.accelerated(image))

    def prox(self, problem: Problem, image: Tensor, state: Iterate, parameters: Parameters) -> Tensor:
        return self.denoise(problem, image, parameters.eta)
