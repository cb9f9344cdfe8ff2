"""The episodes of a vector environment, which stay on the device."""

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.batches import Placed
from tfpnp.envs.pool import Pool, Report
from tfpnp.envs.spaces import ActionEncoding
from tfpnp.envs.task import Episodes, Task, worth_computing
from tfpnp.tuning.observations import observation_shape


class Slots:
    """One episode for each environment, held as one batch for each layout.

    Attributes:
        report: On every slot's episode, as it stands or as it ended.
    """

    def __init__(self, task: Task, encoding: ActionEncoding, pool: Pool, count: int) -> None:
        self.task = task
        self.encoding = encoding
        self.pool = pool
        self.report = Report(
            observation=torch.zeros(count, *observation_shape(task.solver, task.rules), device=pool.device),
            psnr=torch.zeros(count, device=pool.device),
            iterations=torch.zeros(count, dtype=torch.long, device=pool.device),
        )
        self._batches: list[Placed[Episodes]] = []

    def step(self, parameters: Tensor, running: Tensor) -> tuple[Tensor, Tensor]:
        """Advance the running slots, without waiting for the device. Returns the rewards, and which have just ended."""
        rewards = torch.zeros_like(self.report.psnr)
        ended = torch.zeros_like(running)
        report = self.report
        stepped = []
        for part in self._batches:
            part = worth_computing(part, running)
            if len(part):
                action = self.encoding.absolute(parameters[part.places], part.batch.progress)
                after, rewards[part.places], ended[part.places] = self.task.transition(part.batch, action)
                report = batches.put(report, part.places, Report.of(self.task, after))
                stepped.append(Placed(part.places, after))
        self._batches = stepped
        self.report = batches.where(running, report, self.report)
        return torch.where(running, rewards, 0), running & ended

    def refill(self, chosen: Tensor, rng: Generator) -> None:
        """Give the chosen slots new episodes from the pool. Counting them is the one wait for the device."""
        stays = [~chosen[part.places] for part in self._batches]
        count, *staying = torch.stack([mask.sum() for mask in (chosen, *stays)]).tolist()
        if count == 0:
            return
        parts = [batches.select(*entry) for entry in zip(self._batches, stays, staying, strict=True) if entry[2]]
        free_slots = chosen.argsort(descending=True, stable=True)
        for new in self.pool.take(count, rng):
            slots = free_slots[new.places]
            self.report = batches.put(self.report, slots, new.batch.report)
            parts.append(Placed(slots, new.batch.episodes))
        self._batches = batches.join_by_layout(parts)
