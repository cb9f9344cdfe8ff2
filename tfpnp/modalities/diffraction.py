"""The modality of coded-diffraction phase retrieval."""

import math
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.data.conditions import Conditions
from tfpnp.data.examples import Examples, Magnitude, RealPart, Recipe
from tfpnp.data.modality import Modality
from tfpnp.data.recipes import one_number
from tfpnp.errors import require
from tfpnp.physics.diffraction import Magnitudes, Patterns
from tfpnp.physics.problem import Domain
from tfpnp.physics.random import noise_for_snr, white_noise


class PhaseRetrieval(Modality):
    """The magnitudes of `patterns` Fourier transforms, each behind a mask of modulus 1 and random phase.

    `noise` is the deviation σ of a magnitude a. As for shot noise, the intensity a² gets a deviation of 2 σ a.
    """

    name = "phase_retrieval"
    conditions = {"patterns": [4]}
    baselines = {"projections": "zero_filled", "tv": "tv_admm:tuned_defaults"}

    def recipe(self, image: Tensor, conditions: Conditions, rng: Generator) -> Recipe:
        count = conditions["patterns"]
        require(isinstance(count, int) and count >= 1, f"patterns must be a whole number from 1, but is {count}")
        return DiffractionRecipe(
            image=image[None, None].to(torch.complex64),
            phases=torch.from_numpy(rng.uniform(0, 2 * math.pi, (1, count, *image.shape))).float(),
            noise_std=one_number(conditions["noise"]),
            snr=self.settings.snr,
            domain=Domain.named(self.domain),
            rngs=batches.Objects([rng]),
        )


@dataclass(frozen=True)
class DiffractionRecipe(Recipe):
    """As `LinearRecipe`, with the (batch, patterns, height, width) phases of the masks in place of an operator."""

    image: Tensor
    phases: Tensor
    noise_std: Tensor
    snr: float | None
    domain: Domain
    rngs: batches.Objects

    def simulate(self) -> Examples:
        masks = torch.polar(torch.ones_like(self.phases), self.phases)
        clean = Patterns(masks).forward(self.image).abs()
        noise_std = self.noise_std if self.snr is None else noise_for_snr(clean, torch.ones_like(clean), self.snr)
        noise_std = noise_std.view(-1, 1, 1, 1)
        noisy = with_shot_noise(clean, noise_std, white_noise(clean, self.rngs))
        problem = Magnitudes.of(masks, noisy, noise_std, self.domain)
        readout = RealPart() if problem.real else Magnitude()
        exact = self.image / problem.scale
        return Examples(problem, readout.read(problem, exact), 1 / problem.scale.flatten(), readout, exact)


def with_shot_noise(magnitudes: Tensor, noise_std: Tensor | float, normal: Tensor) -> Tensor:
    """From standard normal draws, as in prDeep (Metzler et al. 2018), whose α is 510 σ for an image in [0, 1]."""
    return (magnitudes**2 + 2 * noise_std * magnitudes * normal).clamp_min(0).sqrt()
