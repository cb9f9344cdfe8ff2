"""Consensus equilibrium."""

from dataclasses import dataclass

from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.shared import MU, blend, strength

DAMPING = Parameter("damping", 0.1, 1.0, default=0.8, further=True)


@dataclass(frozen=True)
class ConsensusState:
    """The inputs of the data agent and of the prior agent, and the latter's last output."""

    to_data: Tensor
    to_prior: Tensor
    image: Tensor

    @property
    def tension(self) -> Tensor:
        return self.to_prior - self.to_data

    @property
    def disagreement(self) -> Tensor:
        return (self.to_prior + self.to_data) / 2 - self.image


class Consensus(Solver[ConsensusState]):
    """Mann iteration z ← (1 − damping) z + damping (2G − I)(2F − I) z (Buzzard et al. 2018).

    F applies the data step and the denoiser side by side, and with two agents 2G − I swaps their results.
    """

    name = "ce"
    iterations = 40
    parameters: tuple[Parameter, ...] = (MU, strength(0.16, 0.3), DAMPING)
    observed = ("tension", "disagreement")

    def start(self, problem: Problem) -> ConsensusState:
        return ConsensusState(problem.zero_filled, problem.zero_filled, problem.zero_filled)

    def step(self, problem: Problem, state: ConsensusState, parameters: Parameters) -> ConsensusState:
        fitted, image = self.agents(problem, state, parameters)
        to_data = blend(state.to_data, 2 * image - state.to_prior, parameters.damping)
        return ConsensusState(to_data, blend(state.to_prior, 2 * fitted - state.to_data, parameters.damping), image)

    def agents(self, problem: Problem, state: ConsensusState, parameters: Parameters) -> tuple[Tensor, Tensor]:
        fitted = problem.data_step(state.to_data, parameters.mu, start=state.image, steps=self.cg_steps)
        return fitted, self.denoise(problem, state.to_prior, parameters.eta)

    def image(self, state: ConsensusState) -> Tensor:
        return state.image
