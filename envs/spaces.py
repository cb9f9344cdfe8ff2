"""Gymnasium's view of observations and actions."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from tfpnp.envs.task import Task
from tfpnp.errors import require
from tfpnp.tuning.observations import LIMIT, observation_shape


def observation_space(task: Task) -> spaces.Box:
    return spaces.Box(-LIMIT, LIMIT, observation_shape(task.solver, task.rules), np.float32)


def action_space(task: Task, flat: bool) -> spaces.Space:
    """{"stop": 0 or 1, "parameters": Box}, or one Box whose first entry stops the episode if it is positive."""
    if flat:
        return spaces.Box(-1, 1, (1 + task.actions.size,), np.float32)
    return spaces.Dict(stop=spaces.Discrete(2), parameters=spaces.Box(-1, 1, (task.actions.size,), np.float32))


def unpack(actions: Any, flat: bool, shape: tuple[int, int], device: torch.device) -> tuple[Tensor, Tensor]:
    """Which episodes stop, and the parameters with the given shape, from NumPy or torch actions."""
    if flat:
        values = torch.as_tensor(actions, dtype=torch.float32, device=device).reshape(shape[0], -1)
        stop, parameters = values[:, 0], values[:, 1:]
    else:
        stop = torch.as_tensor(actions["stop"], device=device).reshape(shape[0])
        parameters = torch.as_tensor(actions["parameters"], dtype=torch.float32, device=device).reshape(shape[0], -1)
    require(parameters.shape == shape, f"expected parameters of shape {shape}, but got {tuple(parameters.shape)}")
    return stop > 0, parameters
