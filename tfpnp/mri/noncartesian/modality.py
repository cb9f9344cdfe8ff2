"""Radial and spiral MRI as modalities: simulated scans of images, and measured scans."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.data.conditions import Conditions, Distribution
from tfpnp.data.examples import Examples, Recipe
from tfpnp.data.folders import fingerprint
from tfpnp.data.items import Item
from tfpnp.data.recipes import one_number
from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.mri.io.containers import is_twix
from tfpnp.mri.io.formats import holds_kspace, open_scan
from tfpnp.mri.modality import Mri
from tfpnp.mri.noncartesian.patterns import PATTERNS
from tfpnp.mri.noncartesian.raw import ShotItem, ShotVolume, calibrated_example, resampled_example
from tfpnp.mri.noncartesian.recipe import ShotRecipe, draw_trajectory, in_a_common_layout
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.mri.raw import RawItem
from tfpnp.mri.simulation import Loops
from tfpnp.physics.noncartesian import NonCartesianOperator


class Radial(Mri):
    """Its conditions are `trajectory`, and `coils`, `acceleration`, `noise` and `real` from the keys of `data`."""

    name = "radial"
    trajectories: tuple[str, ...] = ("golden", "uniform", "centre_out")
    baselines = MappingProxyType({"gridding": "zero_filled", "cg_sense": "cg_sense:tuned_defaults"})

    def distributions(self) -> Mapping[str, Distribution]:
        of_the_scanner = {name: one for name, one in super().distributions().items() if name != "mask"}
        return {"trajectory": list(self.trajectories), **of_the_scanner}

    def recipe(self, image: Tensor, conditions: Conditions, rng: Generator) -> Recipe:
        shape, coils, real = tuple(image.shape), conditions["coils"], conditions["real"]
        calibrated = rng.random() < self.settings.calibrated_share
        frequencies = draw_trajectory(conditions, shape, rng)
        sampled = torch.ones(frequencies.shape[:2], dtype=torch.bool)
        if not calibrated:
            frequencies, sampled = in_a_common_layout(frequencies, 2 * max(shape))
        scan = ShotRecipe(
            image=image.to(torch.complex64)[None, None],
            loops=Loops.random(coils, rng) if coils > 1 else None,
            frequencies=frequencies[None],
            sampled=sampled[None],
            noise_std=one_number(conditions["noise"]),
            snr=self.settings.snr,
            real=real,
            rngs=batches.Objects([rng]),
        )
        if not calibrated:
            return scan
        return calibrated_example(Shots(scan.acquire()[0][0], frequencies, shape), image.abs()[None], real=real)

    def draw(self, item: Item, conditions: Conditions, rng: Generator, *, training: bool) -> Recipe | None:
        if isinstance(item, ShotItem):
            example = item.example(conditions, self.settings, rng, training=training)
        elif isinstance(item, RawItem):
            example = resampled_example(item, conditions, self.settings, rng, training=training)
        else:
            return super().draw(item, conditions, rng, training=training)
        return self.mistold(example, rng) if example and training else example

    def load(self, file: Path, name: str, subject: str) -> Sequence[Item]:
        is_scan = is_twix(file) if file.suffix.lower() == ".dat" else holds_kspace(file)
        if not (is_scan and (scan := open_scan(file)).trajectory):
            return super().load(file, name, subject)
        volume, content = ShotVolume(scan), fingerprint(file)
        return [ShotItem(f"{name}[{i}]", name, subject, content, volume, i) for i in range(len(scan))]

    def reported(self, item: Item, conditions: Conditions) -> Conditions:
        conditions = super().reported(item, conditions)
        return item.actual(conditions) if isinstance(item, ShotItem) else conditions

    def fewest_cases(self, items: Sequence[Item]) -> int:
        if not any(item.has_reference for item in items):
            return 1
        return (2 if any(item.is_measured for item in items) else 12) * len(self.mix.choices["trajectory"])

    def picture(self, example: Examples) -> tuple[str, Tensor]:
        operator = example.problem.operator
        assert isinstance(operator, NonCartesianOperator)
        shape = torch.tensor(operator.shape)
        points = operator.frequencies[0][operator.density[0, 0] > 0].cpu()
        picture = torch.zeros(operator.shape)
        picture[*((points * shape).round().long() + shape // 2).remainder(shape).T] = 1
        return "trajectory", picture

    def check(self, items: Sequence[Item]) -> None:
        for name in self.mix.choices["trajectory"]:
            require(name in PATTERNS, f"unknown trajectory {name!r}; choose from: {', '.join(PATTERNS)}")
        for item in items:
            usable = not (isinstance(item, RawItem) and item.source.undersampled)
            require(usable, f"{item.volume} is an undersampled Cartesian scan, which only modality=mri takes")

    def _settings_for(self, conditions: Conditions) -> DataSettings:
        return self.settings


class Spiral(Radial):
    """As `Radial`, with spiral arms."""

    name = "spiral"
    trajectories = ("archimedean", "variable_density")
