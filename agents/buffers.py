"""What the agent remembers, on the device."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor, nn

from tfpnp import batches
from tfpnp.batches import Placed
from tfpnp.envs.task import Episodes
from tfpnp.hardware import upload


class StateBuffer:
    """The latest solver states, of any mix of layouts. Each is a row of the batch in which it was computed."""

    def __init__(self, capacity: int) -> None:
        self._states: deque[tuple[Episodes, int]] = deque(maxlen=capacity)

    def add(self, parts: Sequence[Placed[Episodes]]) -> None:
        """Keep the states in the order of their places, but none whose place is negative. It waits once."""
        states = [(part.batch, row) for part in parts for row in range(len(part))]
        places = torch.cat([part.places for part in parts]).tolist()
        order = sorted(range(len(places)), key=places.__getitem__)
        self._states.extend(states[position] for position in order if places[position] >= 0)

    def clear(self) -> None:
        self._states.clear()

    def sample(self, count: int, rng: Generator) -> list[Placed[Episodes]]:
        """States drawn without replacement, as one batch for each layout. Their places are on the host."""
        drawn = []
        for place, position in enumerate(rng.permutation(len(self._states))[:count]):
            episodes, row = self._states[position]
            drawn.append(Placed(torch.tensor([place]), batches.take(episodes, slice(row, row + 1))))
        return batches.join_by_layout(drawn)


@dataclass(frozen=True)
class Transitions:
    """Steps that were taken.

    Attributes:
        state: The privileged observation before the step.
        reward: In dB.
        next_state: The privileged observation after it.
        ended: Whether no further step could be taken.
    """

    state: Tensor
    reward: Tensor
    next_state: Tensor
    ended: Tensor


class Replay(nn.Module):
    """A ring of the latest transitions that never waits for the device. As a module, it goes into checkpoints."""

    state: Tensor
    reward: Tensor
    next_state: Tensor
    ended: Tensor
    added: Tensor

    def __init__(self, capacity: int, state_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.capacity = capacity
        self.register_buffer("state", torch.zeros(capacity, *state_shape))
        self.register_buffer("reward", torch.zeros(capacity))
        self.register_buffer("next_state", torch.zeros(capacity, *state_shape))
        self.register_buffer("ended", torch.zeros(capacity, dtype=torch.bool))
        self.register_buffer("added", torch.zeros((), dtype=torch.long))

    @property
    def transitions(self) -> Transitions:
        return Transitions(self.state, self.reward, self.next_state, self.ended)

    @torch.no_grad()
    def add(self, transitions: Transitions, valid: Tensor) -> None:
        """Overwrite the oldest transitions with those that are valid."""
        # The valid ones are sorted to the end. The slots of the rest are written back as they were.
        order = valid.argsort(stable=True)[-self.capacity :]
        valid = valid[order]
        self.added += valid.sum()
        slots = (self.added + torch.arange(-len(order), 0, device=order.device)) % self.capacity
        written = batches.where(valid, batches.take(transitions, order), batches.take(self.transitions, slots))
        batches.map_samples(lambda ring, values: ring.index_put_((slots,), values), self.transitions, written)

    def sample(self, count: int, size: int, rng: Generator) -> list[Transitions]:
        """`count` batches of `size` transitions, drawn with replacement."""
        (draws,) = upload([torch.from_numpy(rng.integers(2**40, size=(count, size)))], self.added.device)
        slots = draws % self.added.clamp_max(self.capacity)
        return [batches.take(self.transitions, row) for row in slots]
