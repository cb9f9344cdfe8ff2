"""Radial and spiral MRI as modalities: simulated scans of images, and measured scans."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.data.conditions import Conditions, Distribution
from tfpnp.data.examples import Examples, Recipe
from tfpnp.data.items import Item
from tfpnp.data.recipes import one_number
from tfpnp.data.settings import DataSettings
from tfpnp.mri.modality import Mri
from tfpnp.mri.noncartesian.calibration import Calibration
from tfpnp.mri.noncartesian.recipe import ShotRecipe, draw_trajectory, in_a_common_layout
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.mri.simulation import Loops

CPU = torch.device("cpu")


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
        shots = Shots(scan.acquire()[0][0], frequencies, shape)
        found = Calibration.of(shots, CPU).applied_to(shots, CPU, real=real)
        scale = found.problem.scale.flatten()
        return Examples(found.problem, image.abs()[None] / scale, 1 / scale, found.finishing)

    def fewest_cases(self, items: Sequence[Item]) -> int:
        return 12 * len(self.mix.choices["trajectory"])

    def check(self, items: Sequence[Item]) -> None:
        pass

    def _settings_for(self, conditions: Conditions) -> DataSettings:
        return self.settings


class Spiral(Radial):
    """As `Radial`, with spiral arms."""

    name = "spiral"
    trajectories = ("archimedean", "variable_density")
