"""An agent from any reinforcement-learning library, as a controller."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from tfpnp.envs.single import PnPEnv
from tfpnp.envs.vector import PnPVectorEnv
from tfpnp.errors import InputError
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.fit import Fit
from tfpnp.tuning.observations import observe
from tfpnp.tuning.progress import Choices, Progress


class AgentController(Controller):
    """Lets a function from observation to action be the `policy` of `solve`, `reconstruct` and evaluation.

    Args:
        env: The single or vector environment that the agent was trained in. It gives observations and actions their
            meaning, and supplies the denoiser and the files that evaluation leaves out. Its wrappers are not applied.
        act: Takes one NumPy observation, and returns one action of the environment's (single) action space.
    """

    def __init__(self, env: gymnasium.Env | gymnasium.vector.VectorEnv, act: Callable[[np.ndarray], Any]) -> None:
        inner = env.unwrapped
        vector = inner.vector if isinstance(inner, PnPEnv) else inner
        if not isinstance(vector, PnPVectorEnv):
            raise InputError(f"env must be tfpnp/PnP-v0, but is {type(inner).__name__}")
        self.act = act
        self.task = vector.task
        self.encoding = vector.encoding
        self.max_iterations = self.task.rules.max_iterations
        self.iterations_per_step = self.task.rules.iterations_per_step
        self.fit = Fit.of(self.task.solver, vector.dataset.modality.name)
        self.denoiser = self.task.solver.denoiser
        self.seen = vector.seen

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor, Choices]:
        device = progress.problem.device
        observations = observe(solver, progress, self.task.rules).cpu().numpy()
        stops, parameters = zip(*(self.encoding.unpack(self.act(one), 1, device) for one in observations), strict=True)
        action = self.encoding.absolute(torch.cat(parameters), progress)
        return torch.cat(stops), self.task.actions.choices_for(progress, action)
