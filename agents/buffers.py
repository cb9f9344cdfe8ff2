"""What the agent remembers, on the device."""

from collections import deque
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor, nn

from tfpnp import batches
from tfpnp.envs.task import Episodes


class StateBuffer:
    """The latest solver states, of any mix of image sizes and coil counts."""

    def __init__(self, capacity: int) -> None:
        self._states: deque[Episodes] = deque(maxlen=capacity)

    def add(self, episodes: Episodes) -> None:
        self._states.extend(batches.split(batches.detach(episodes), len(episodes)))

    def clear(self) -> None:
        self._states.clear()

    def sample(self, count: int, rng: Generator) -> list[Episodes]:
        """Single states, drawn without replacement."""
        return [self._states[i] for i in rng.permutation(len(self._states))[:count]]


@dataclass(frozen=True)
class Transitions:
    """Steps that were taken, with the critic's view before and after each."""

    view: Tensor
    reward: Tensor
    next_view: Tensor
    ended: Tensor


class Replay(nn.Module):
    """A ring of the latest transitions. It is a module so that checkpoints hold it."""

    views: Tensor
    outcomes: Tensor
    added: Tensor

    def __init__(self, capacity: int, view_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("views", torch.zeros(capacity, 2, *view_shape))
        self.register_buffer("outcomes", torch.zeros(capacity, 2))
        self.register_buffer("added", torch.zeros((), dtype=torch.long))

    def add(self, transitions: Transitions) -> None:
        new = batches.take(batches.detach(transitions), slice(-len(self.views), None))
        slots = (self.added + torch.arange(len(new.reward), device=self.added.device)) % len(self.views)
        self.views[slots] = torch.stack([new.view, new.next_view], 1)
        self.outcomes[slots] = torch.stack([new.reward, new.ended.float()], 1)
        self.added += len(slots)

    def sample(self, count: int, rng: Generator) -> Transitions:
        draws = torch.from_numpy(rng.integers(2**40, size=count)).to(self.added.device)
        slots = draws % self.added.clamp_max(len(self.views))
        views, outcomes = self.views[slots], self.outcomes[slots]
        return Transitions(views[:, 0], outcomes[:, 0], views[:, 1], outcomes[:, 1] > 0)
