"""The modality of single-photon imaging."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.conditions import Conditions, Distribution, LogUniform
from tfpnp.data.examples import Examples, Readout, Recipe
from tfpnp.data.items import Item
from tfpnp.data.modality import Modality
from tfpnp.data.recipes import one_number
from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.physics.photons import PhotonCounts, SinglePhoton
from tfpnp.physics.problem import Domain, Problem


class SinglePhotonImaging(Modality):
    """Pixels of `cells` × `cells` binary cells. A cell of the brightest pixel gets `flux` photons on average."""

    name = "single_photon"
    conditions = {"cells": [4, 6, 8], "flux": LogUniform(1.0, 1.0)}
    baselines = {"each_pixel": "zero_filled", "tv": "tv_admm:tuned_defaults"}

    def distributions(self) -> Mapping[str, Distribution]:
        return self.conditions

    def check(self, items: Sequence[Item]) -> None:
        usual = self.settings.snr is None and self.settings.noise == DataSettings().noise
        require(usual, "the noise of photon counts is set by data.conditions.cells and flux, not by data.noise or snr")
        super().check(items)

    def recipe(self, image: Tensor, conditions: Conditions, rng: Generator) -> Recipe:
        total, peak = SinglePhoton(conditions["cells"]).cells ** 2, conditions["flux"]
        require(peak > 0, f"flux must be positive, but is {peak}")
        flux = peak * image[None, None].float()
        counts = torch.from_numpy(rng.binomial(total, -torch.expm1(-flux).numpy())).float()
        return CountRecipe(flux, counts, one_number(total), one_number(peak), Domain.named(self.domain))


@dataclass(frozen=True)
class CountRecipe(Recipe):
    """Counts that were drawn for a (batch, 1, height, width) flux, with the (batch,) cells in a pixel and peak flux."""

    flux: Tensor
    counts: Tensor
    total: Tensor
    peak: Tensor
    domain: Domain

    def simulate(self) -> Examples:
        problem = PhotonCounts.of(self.counts, self.total.view(-1, 1, 1, 1), self.domain)
        return Examples(problem, self.flux[:, 0], self.peak, Flux(), problem.image_of(self.flux))


class Flux(Readout):
    """In photons for each cell."""

    def read(self, problem: Problem, image: Tensor) -> Tensor:
        return problem.restored(image)[:, 0]
