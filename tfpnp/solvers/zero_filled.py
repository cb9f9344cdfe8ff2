"""No reconstruction at all."""

from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameters, Solver


class ZeroFilled(Solver[Tensor]):
    """x = Aᴴ y."""

    name = "zero_filled"
    iterations = 0
    denoiser_calls = 0

    def start(self, problem: Problem) -> Tensor:
        return problem.zero_filled

    def step(self, problem: Problem, state: Tensor, parameters: Parameters) -> Tensor:
        return state

    def image(self, state: Tensor) -> Tensor:
        return state
