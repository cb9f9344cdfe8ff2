"""A solver of your own learns a policy with no change to the agent.

PYTHONPATH=examples python train.py solver=own_solver:HeavyBall
"""

from dataclasses import dataclass

from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers import Parameter, Parameters, Solver


@dataclass(frozen=True)
class State:
    image: Tensor
    velocity: Tensor


class HeavyBall(Solver[State]):
    """A gradient step with Polyak's momentum, then the denoiser."""

    name = "heavy_ball"
    parameters = (
        Parameter("step", low=0.2, high=3.0, default=1.0),
        Parameter("momentum", low=0.0, high=1.0, default=0.5),
        Parameter("eta", low=0.002, high=0.5, default=1.0, noise_power=1.0),
    )
    observed = ("velocity",)

    def start(self, problem: Problem) -> State:
        return State(problem.zero_filled, 0 * problem.zero_filled)

    def step(self, problem: Problem, state: State, parameters: Parameters) -> State:
        moved = state.image - parameters.step * problem.gradient(state.image) + parameters.momentum * state.velocity
        image = self.denoise(problem, moved, parameters.eta)
        return State(image, image - state.image)

    def image(self, state: State) -> Tensor:
        return state.image
