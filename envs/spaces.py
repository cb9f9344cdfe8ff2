"""Gymnasium's view of observations and actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from tfpnp.envs.task import Task
from tfpnp.errors import require
from tfpnp.hardware import upload
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.actor import squash
from tfpnp.tuning.observations import LIMIT, observation_shape
from tfpnp.tuning.progress import Progress


def observation_space(task: Task) -> spaces.Box:
    return spaces.Box(-LIMIT, LIMIT, observation_shape(task.solver, task.rules), np.float32)


@dataclass(frozen=True)
class ActionEncoding:
    """How an outside agent writes its actions.

    Attributes:
        flat: One Box whose first entry stops the episode if it is positive, not {"stop": 0 or 1, "parameters": Box}.
        relative: 0 stands for each parameter's default, as it does for the built-in agent, not for its range's middle.
    """

    actions: Actions
    flat: bool
    relative: bool

    def space(self) -> spaces.Space:
        if self.flat:
            return spaces.Box(-1, 1, (1 + self.actions.size,), np.float32)
        return spaces.Dict(stop=spaces.Discrete(2), parameters=spaces.Box(-1, 1, (self.actions.size,), np.float32))

    def unpack(self, actions: Any, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Which of `count` episodes stop, and their (count, size) parameters, from NumPy or torch actions."""
        given = [actions] if self.flat else [actions["stop"], actions["parameters"]]
        parts = [torch.as_tensor(part, dtype=torch.float32) for part in given]
        if all(part.is_cpu for part in parts):
            parts = upload(parts, device)
        parts = [part.to(device).reshape(count, -1) for part in parts]
        if self.flat:
            stop = parts[0][:, 0]
            parameters = parts[0][:, 1:]
        else:
            stop = parts[0].reshape(count)
            parameters = parts[1]
        shape = (count, self.actions.size)
        require(parameters.shape == shape, f"expected parameters of shape {shape}, but got {tuple(parameters.shape)}")
        return stop > 0, parameters

    def absolute(self, parameters: Tensor, progress: Progress) -> Tensor:
        """The action whose −1 and 1 are the ends of each parameter's range."""
        if not self.relative:
            return parameters
        return squash(self.actions.default_for(progress), parameters.clamp(-1, 1).atanh())
