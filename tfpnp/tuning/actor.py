"""The two policies: when to stop, and which parameters to use."""

import torch
from torch import Tensor, nn

from tfpnp.tuning.networks import Standardise, make_network

INITIAL_LOGIT = 3.0  # An untrained actor nearly always goes on, so that late steps are explored.
CERTAIN_LOGIT = 30.0


class Actor(nn.Module):
    """π₁ gives the odds of going on; π₂ gives an action as an offset from the solver's defaults.

    Args:
        observation_shape: Of one observation.
        action_size: The numbers in one action.
        width: Of the networks' hidden layers.
        stops: Whether it learns to stop. If not, it always goes on.
    """

    def __init__(self, observation_shape: tuple[int, ...], action_size: int, *, width: int, stops: bool) -> None:
        super().__init__()
        self.observation_shape = observation_shape
        self.width = width
        self.stops = stops
        self.standardise = Standardise(observation_shape)
        self.stopping = make_network(observation_shape, width, 1)
        self.tuning = make_network(observation_shape, width, action_size)

    def go_on_logit(self, observation: Tensor) -> Tensor:
        """(batch,): the log odds of taking another step."""
        if not self.stops:
            return torch.full_like(observation.flatten(1)[:, 0], CERTAIN_LOGIT)
        return INITIAL_LOGIT + self.stopping(self.standardise(observation))[:, 0]

    def offset(self, observation: Tensor) -> Tensor:
        """(batch, action size), unbounded."""
        return self.tuning(self.standardise(observation))


def squash(default: Tensor, offset: Tensor) -> Tensor:
    """The action in (−1, 1). With no offset it is the default."""
    return torch.tanh(torch.atanh(default.clamp(-0.99, 0.99)) + offset)
