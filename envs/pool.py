"""Episodes that wait for a place in a vector environment."""

from bisect import bisect_left
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.batches import Placed
from tfpnp.data.dataset import Dataset
from tfpnp.envs.task import Episodes, Task
from tfpnp.hardware import is_accelerator, upload

ROUNDS_AHEAD = 4  # An accelerator prepares this many episodes for each environment at once.


@dataclass(frozen=True)
class Report:
    """What the environment tells of a batch of episodes."""

    observation: Tensor
    psnr: Tensor
    iterations: Tensor

    @classmethod
    def of(cls, task: Task, episodes: Episodes) -> "Report":
        return cls(task.observe(episodes), task.psnr(episodes), episodes.progress.iterations)


@dataclass(frozen=True)
class Beginnings:
    """Episodes before their first step."""

    episodes: Episodes
    report: Report


class Pool:
    """Simulates, begins and observes episodes in batches on the device, and hands them out in the order drawn."""

    def __init__(self, task: Task, dataset: Dataset, device: torch.device, *, num_envs: int, training: bool) -> None:
        self.task = task
        self.dataset = dataset
        self.device = device
        self.training = training
        self.stock_size = ROUNDS_AHEAD * num_envs if is_accelerator(device) else 1
        self.clear()

    def clear(self) -> None:
        """Forget the episodes that are waiting."""
        # Episodes are numbered as they are drawn. The host keeps the numbers too, so that it need not ask the device.
        self._waiting: list[tuple[list[int], Placed[Beginnings]]] = []
        self._drawn = 0
        self._taken = 0

    def take(self, count: int, rng: Generator) -> list[Placed[Beginnings]]:
        """The next episodes, in places from 0 to `count` − 1."""
        first = self._taken
        self._taken += count
        if self._taken > self._drawn:
            self._restock(max(self._taken - self._drawn, self.stock_size), rng)
        taken, waiting = [], []
        for numbers, part in self._waiting:
            due = bisect_left(numbers, self._taken)
            if due:
                head = batches.take(part, slice(due))
                taken.append(Placed(head.places - first, head.batch))
            if due < len(numbers):
                waiting.append((numbers[due:], batches.take(part, slice(due, None))))
        self._waiting = waiting
        return taken

    def _restock(self, count: int, rng: Generator) -> None:
        for part in self.dataset.draw_many(count, rng, self.device, training=self.training):
            numbers, order = (part.places + self._drawn).sort()
            places, order = upload([numbers, order], self.device)
            episodes = self.task.begin(batches.take(part.batch, order))
            self._waiting.append(
                (numbers.tolist(), Placed(places, Beginnings(episodes, Report.of(self.task, episodes))))
            )
        self._drawn += count
