"""The value of a state."""

import torch
from torch import Tensor, nn

from tfpnp.envs.task import Episodes, Task
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning.actor import Actor
from tfpnp.tuning.features import log_energies
from tfpnp.tuning.networks import Standardise, make_network
from tfpnp.tuning.observations import to_planes

RESOLUTION = 0.3  # dB. Values are resolved finely below this, where stopping is decided, and relatively above it.


class Critic(nn.Module):
    """V(s) in dB: the return still to come. It serves only in training, so it sees the true error too."""

    def __init__(self, observation_shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        error_channels = HAAR.subbands + 1 if len(observation_shape) == 1 else 1
        self.input_shape = (observation_shape[0] + error_channels, *observation_shape[1:])
        self.standardise = Standardise(self.input_shape)
        self.network = make_network(self.input_shape, width, 1)

    def forward(self, privileged: Tensor) -> Tensor:
        output = self.network(self.standardise(privileged))[:, 0]
        return RESOLUTION * torch.sinh(output.clamp(-7, 7))


def privileged_observation(task: Task, episodes: Episodes) -> Tensor:
    """The observation, followed along axis 1 by the true error in the same form."""
    observation = task.observe(episodes)
    error = (episodes.scored - episodes.truth)[:, None]
    if observation.ndim > 2:
        return torch.cat([observation, to_planes(error.abs())], 1)
    total = 0.5 * torch.log10(error.square().mean((2, 3)) + 1e-9)
    return torch.cat([observation, log_energies(error), total], 1)


def unprivileged(actor: Actor, privileged: Tensor) -> Tensor:
    """The part of a privileged observation that the actor may see."""
    return privileged[:, : actor.observation_shape[0]].detach()
