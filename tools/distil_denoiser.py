"""Prune a shipped denoiser, and teach what is left to do what the whole does inside ADMM.

The lessons are the teacher's own calls on simulated scans, so they hold the aliasing and the coloured noise that a
solver really shows it. Its policy drives three rounds in four, and the solver's defaults the fourth.

python tools/distil_denoiser.py TEACHER IMAGES VALIDATION_IMAGES FOLDER

FOLDER keeps the lessons and a checkpoint, so a second run goes on from them. The first round serves for validation.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf
from pruning import pruned
from torch import Tensor

from tfpnp.data.dataset import training_sets
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import Denoiser, Noise, load_denoiser
from tfpnp.denoisers.learned import FILE_NAME
from tfpnp.hardware import choose_device
from tfpnp.training.run import Trainer, run
from tfpnp.training.settings import RunSettings
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

SIDE = 96
EPISODES_IN_A_ROUND = 96
BATCH_SIZE = 4
WIDTHS = (32, 48, 48)
BLOCKS = [3, 1, 1]
CLOSE_ENOUGH = 1e-3  # Of the energy that the teacher removes.
CPU = choose_device("cpu")

Lessons = list[Tensor]  # The images, their noise in each subband, and the teacher's change to them.


@dataclass
class Recorder(Denoiser):
    """The teacher, whose calls are kept in float16."""

    teacher: Denoiser
    calls: list[Lessons] = field(default_factory=list)

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        denoised = self.teacher(image, noise)
        if image.shape[1:] == (1, SIDE, SIDE):
            change = torch.view_as_real(denoised - image)
            self.calls.append([torch.view_as_real(image).half(), noise.by_subband(), change.half()])
        return denoised

    @property
    def identity(self) -> str:
        return self.teacher.identity


class Distiller(Trainer):
    """Minimises the logarithm of each image's squared distance from the teacher's."""

    def __init__(self, student: TrainableDenoiser, lessons: Lessons, validation: Lessons) -> None:
        self.student = student
        self.lessons = lessons
        self.validation = validation

    def parts(self):
        return self.student.parts()

    def step(self, step_in_epoch, rng, rate):
        some = torch.from_numpy(rng.integers(len(self.lessons[0]), size=BATCH_SIZE))
        images, noise_std, change = (values[some] for values in self.lessons)
        axes = [axis for axis in (2, 3) if rng.random() < 0.5]
        loss = self._distance(images.flip(axes), noise_std, change.flip(axes))
        loss.backward()
        return {"losses/distance": loss.detach(), **self.student.descend(rate)}

    def denoiser_passes(self):
        return 0

    @torch.no_grad()
    def validate(self, writer, step):
        return -float(self._distance(*(values[::6] for values in self.validation)))

    def save_best(self, folder):
        self.student.save(folder / FILE_NAME)

    def _distance(self, images: Tensor, noise_std: Tensor, change: Tensor) -> Tensor:
        """In dB of what the teacher removes."""
        images, change = torch.view_as_complex(images.float()), change.float()
        own_change = torch.view_as_real(self.student(images, Noise(noise_std[..., None, None])) - images)
        error, removed = (values.square().flatten(1).mean(1) for values in (own_change - change, change))
        return 10 * torch.log10(error / removed.clamp_min(1e-9) + CLOSE_ENOUGH).mean()


def record(arguments: argparse.Namespace, files: list[Path]) -> None:
    """Play the rounds that have no file yet."""
    mix = OmegaConf.to_container(OmegaConf.load(Path(__file__).parents[1] / "conf/data/scans.yaml"))
    mix |= {"path": arguments.images, "val_path": arguments.validation_images}
    mix |= {"crop": SIDE, "coils": [1, 1, 1, 1, 1, 2, 4, 4, 4, 8]}
    solver, policy = choose_controller("admm", arguments.teacher, "shipped")
    for controller, noise_error in ((policy, 2), (Schedule(8), 30)):
        data, _ = training_sets(DataSettings(**mix | {"noise_error": noise_error}))
        for number, file in enumerate(files):
            if file.exists() or (number % 4 == 3) == (controller is policy):
                continue
            recorder = Recorder(solver.denoiser)
            for part in data.draw_many(EPISODES_IN_A_ROUND, np.random.default_rng(number), CPU):
                solve(solver.changed(denoiser=recorder), part.batch.problem, controller)
            torch.save(joined(recorder.calls), file)


def joined(parts: list[Lessons]) -> Lessons:
    return [torch.cat(values) for values in zip(*parts, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("teacher", "images", "validation_images"):
        parser.add_argument(name)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=18)
    parser.add_argument("--steps", type=int, default=16_000)
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    files = [arguments.folder / f"lessons{number}.pt" for number in range(arguments.rounds)]
    record(arguments, files)
    validation, *lessons = (torch.load(file, mmap=True) for file in files)
    lessons = joined(lessons)
    images, noise_std, _ = (values[:: len(values) // 64] for values in lessons)
    typical = torch.view_as_complex(images.float()), Noise(noise_std[..., None, None])
    network = pruned(load_denoiser(arguments.teacher).network().float(), WIDTHS, BLOCKS, *typical)
    student = TrainableDenoiser(network, CPU, learning_rate=1e-3, weight_decay=0.02)
    settings = RunSettings(steps=arguments.steps, validate_every=1000)
    run(Distiller(student, lessons, validation), settings, arguments.folder)


if __name__ == "__main__":
    main()
