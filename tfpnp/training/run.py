"""A resumable training run, logged to TensorBoard."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from tfpnp.errors import require
from tfpnp.training.checkpoints import Checkpoint, Position
from tfpnp.training.optimisation import learning_rate_factor

log = logging.getLogger(__name__)

LOG_EVERY = 4


@dataclass
class RunSettings:
    """steps: gradient steps. validate_every: steps in an epoch, which ends with validation and a checkpoint."""

    steps: int
    validate_every: int
    validation_cases: int = 24
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "validate_every", "validation_cases"):
            require(getattr(self, name) >= 1, f"{name} must be at least 1, but is {getattr(self, name)}")
        require(self.seed >= 0, f"seed must not be negative, but is {self.seed}")


class Trainer(ABC):
    """What is particular to one kind of training. An epoch may depend only on `parts` and on its generator."""

    @abstractmethod
    def parts(self) -> Mapping[str, nn.Module | Optimizer]:
        """What a checkpoint holds."""

    def prepare(self, rng: Generator) -> None:  # noqa: B027
        """Work before the first step of a new run."""

    @abstractmethod
    def step(self, step_in_epoch: int, rng: Generator, rate: float) -> dict[str, Tensor]:
        """One gradient step at `rate` times the learning rates. Returns scalars to log."""

    @abstractmethod
    def denoiser_passes(self) -> int:
        """How many images have gone through the denoiser for training since the last call."""

    @abstractmethod
    def validate(self, writer: SummaryWriter, step: int) -> float:
        """The score by which the best weights are chosen."""

    @abstractmethod
    def save_best(self, folder: Path) -> None: ...


def run(trainer: Trainer, settings: RunSettings, folder: Path) -> float:
    """Train to `settings.steps`, from the folder's checkpoint if it has one. Returns the best validation score.

    Each epoch's generator comes from the seed and the step, so a resumed run repeats the unbroken one exactly.
    """
    checkpoint = Checkpoint(folder, trainer.parts(), asdict(settings))
    position = checkpoint.restore()
    if position.best_score is not None:
        log.info("Resuming from step %d.", position.step)
    with (
        SummaryWriter(str(folder), purge_step=position.step + 1, flush_secs=5) as writer,
        tqdm(total=settings.steps, initial=position.step, unit="step", smoothing=0.02, mininterval=1) as bar,
    ):
        while position.best_score is None or position.step < settings.steps:
            if position.best_score is None:
                trainer.prepare(np.random.default_rng([settings.seed, 0, 0]))
            else:
                _epoch(trainer, settings, position, writer, bar)
            score = trainer.validate(writer, position.step)
            require(math.isfinite(score), f"validation gave {score} at step {position.step}; nothing was saved from it")
            writer.add_scalar("validation/score", score, position.step)
            if position.improves(score):
                trainer.save_best(folder)
            checkpoint.save(position)
            bar.set_postfix(validation=f"{score:.2f}", best=f"{position.best_score:.2f}")
    return position.best_score


def _epoch(trainer: Trainer, settings: RunSettings, position: Position, writer: SummaryWriter, bar: tqdm) -> None:
    rng = np.random.default_rng([settings.seed, 1, position.step])
    length = min(settings.validate_every, settings.steps - position.step)
    for first in range(0, length, LOG_EVERY):
        logs, began = defaultdict(list), time.perf_counter()
        for step in range(first, min(first + LOG_EVERY, length)):
            for name, value in trainer.step(step, rng, learning_rate_factor(position.step, settings.steps)).items():
                logs[name].append(value)
            position.step += 1
            bar.update()
        for name, values in logs.items():
            mean = float(torch.stack(values).mean())
            sound = math.isfinite(mean) or not name.startswith("losses/")
            require(sound, f"{name} became {mean} by step {position.step}; the saved weights are from before that")
            writer.add_scalar(name, mean, position.step)
        passes = trainer.denoiser_passes()
        position.denoiser_passes += passes
        writer.add_scalar("throughput/passes_per_second", passes / (time.perf_counter() - began), position.step)
        writer.add_scalar("throughput/denoiser_passes", position.denoiser_passes, position.step)
