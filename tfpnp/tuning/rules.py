"""The rules of an episode, which the environment and a policy trained in it share."""

from dataclasses import dataclass

from torch import Tensor

from tfpnp.errors import require
from tfpnp.solvers import Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.observations import Observation
from tfpnp.tuning.progress import Progress


@dataclass
class Rules:
    """iterations_per_step: run between two decisions. max_steps: the last step ends the episode.

    step_penalty: the dB of PSNR that a step must gain to be worth taking.
    further_actions: choose the solver's further parameters too.
    """

    iterations_per_step: int = 1
    max_steps: int = 12
    step_penalty: float = 0.05
    further_actions: bool = False
    observation: Observation = Observation.features

    def __post_init__(self) -> None:
        require(min(self.iterations_per_step, self.max_steps) >= 1, "iterations_per_step and max_steps must be ≥ 1")
        require(self.step_penalty >= 0, f"step_penalty must not be negative, but is {self.step_penalty}")
        self.observation = Observation(self.observation)

    @property
    def max_iterations(self) -> int:
        return self.iterations_per_step * self.max_steps

    def actions(self, solver: Solver) -> Actions:
        chosen = tuple(parameter for parameter in solver.parameters if self.further_actions or not parameter.further)
        require(chosen, f"solver {solver.name} has no parameters to tune")
        return Actions(chosen, self.iterations_per_step)

    def observe(self, solver: Solver, progress: Progress) -> Tensor:
        return self.observation.observe(solver, progress, self.max_iterations)
