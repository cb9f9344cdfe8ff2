"""Plug-and-play primal-dual splitting."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.shared import strength


@dataclass(frozen=True)
class PdsState:
    """pull: Aᴴ z, which is all that is needed of the dual variable z."""

    image: Tensor
    pull: Tensor
    change: Tensor


class Pds(Solver[PdsState]):
    """PnP-PDS (Ono 2017), with the dual step κ = 1 / step that ‖A‖ ≤ 1 allows:

    x⁺ ← f(x − step Aᴴ z; η)
    z ← (z + κ (A (2 x⁺ − x) − y)) / (1 + κ)
    """

    name = "pds"
    iterations = 50
    needs_least_squares = True
    parameters = (Parameter("step", 0.05, 500.0, default=0.33, noise_power=-0.7), strength(0.18, 0.3))
    observed = ("pull", "change")

    def start(self, problem: Problem) -> PdsState:
        zeros = torch.zeros_like(problem.backprojection)
        return PdsState(problem.zero_filled, zeros, zeros)

    def step(self, problem: Problem, state: PdsState, parameters: Parameters) -> PdsState:
        image = self.denoise(problem, state.image - parameters.step * state.pull, parameters.eta)
        pull = (parameters.step * state.pull + problem.gradient(2 * image - state.image)) / (parameters.step + 1)
        return PdsState(image, pull, image - state.image)

    def image(self, state: PdsState) -> Tensor:
        return state.image
