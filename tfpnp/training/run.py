"""A resumable training run, logged to TensorBoard."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from tfpnp import ranks
from tfpnp.errors import InputError, require
from tfpnp.training.checkpoints import Checkpoint, Position
from tfpnp.training.hparams import log_hparams
from tfpnp.training.optimisation import learning_rate_factor
from tfpnp.training.settings import RunSettings

log = logging.getLogger(__name__)

LOG_EVERY = 4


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


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a second training in a folder while one is running there. The lock ends with its process."""
    if not ranks.is_first():
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another training is running in {folder}; use another folder") from None
    with lock:
        yield


def run(trainer: Trainer, settings: RunSettings, folder: Path) -> float:
    """Train to `settings.steps`, from the folder's checkpoint if it has one. Returns the best validation score.

    Each epoch's generator comes from the seed, the step and the rank, so a resumed run repeats the unbroken one
    exactly. Every rank draws batches of its own; the first one validates and writes.
    """
    checkpoint = Checkpoint(folder, trainer.parts(), asdict(settings))
    position = checkpoint.restore()
    starts = set(ranks.gather(position.step))
    require(len(starts) == 1, f"the ranks find different checkpoints in {folder}; it must be on a shared file system")
    if position.best_score is not None:
        log.info("Resuming from step %d.", position.step)
    first = ranks.is_first()
    with (
        SummaryWriter(str(folder), purge_step=position.step + 1, flush_secs=5) if first else nullcontext() as writer,
        tqdm(
            total=settings.steps, initial=position.step, unit="step", smoothing=0.02, mininterval=1, disable=not first
        ) as bar,
    ):
        if writer:
            log_hparams(writer, asdict(settings))
        while position.best_score is None or position.step < settings.steps:
            if position.best_score is None:
                trainer.prepare(np.random.default_rng([settings.seed, 0, 0, ranks.rank()]))
            else:
                _epoch(trainer, settings, position, writer, bar)
            score = ranks.gather(trainer.validate(writer, position.step) if writer else 0.0)[0]
            require(math.isfinite(score), f"validation gave {score} at step {position.step}; nothing was saved from it")
            best = position.improves(score)
            if writer:
                writer.add_scalar("validation/score", score, position.step)
                if best:
                    trainer.save_best(folder)
                checkpoint.save(position)
            bar.set_postfix(validation=f"{score:.2f}", best=f"{position.best_score:.2f}")
    return position.best_score


def _epoch(
    trainer: Trainer, settings: RunSettings, position: Position, writer: SummaryWriter | None, bar: tqdm
) -> None:
    rng = np.random.default_rng([settings.seed, 1, position.step, ranks.rank()])
    length = min(settings.validate_every, settings.steps - position.step)
    for first in range(0, length, LOG_EVERY):
        logs, began = defaultdict(list), time.perf_counter()
        for step in range(first, min(first + LOG_EVERY, length)):
            for name, value in trainer.step(step, rng, learning_rate_factor(position.step, settings.steps)).items():
                logs[name].append(value)
            position.step += 1
            bar.update()
        on_device = [torch.stack(values).mean() for values in logs.values()]
        ranks.average(on_device)
        means = dict(zip(logs, torch.stack(on_device).tolist(), strict=True))
        for name, mean in means.items():
            sound = math.isfinite(mean) or not name.startswith("losses/")
            require(sound, f"{name} became {mean} by step {position.step}; the saved weights are from before that")
        passes = sum(ranks.gather(trainer.denoiser_passes()))
        position.denoiser_passes += passes
        if writer:
            speed = passes / (time.perf_counter() - began)
            throughput = {"throughput/passes_per_second": speed, "throughput/denoiser_passes": position.denoiser_passes}
            for name, scalar in {**means, **throughput}.items():
                writer.add_scalar(name, scalar, position.step)
