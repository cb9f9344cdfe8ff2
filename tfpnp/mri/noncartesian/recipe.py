"""Simulating a batch of scans with a trajectory."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.data.conditions import Conditions
from tfpnp.data.examples import Examples, Recipe
from tfpnp.mri.noncartesian.patterns import PATTERNS
from tfpnp.mri.simulation import Loops
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.physics.random import noise_for_snr, white_noise
from tfpnp.transforms.nufft import Nufft


def draw_trajectory(conditions: Conditions, shape: tuple[int, ...], rng: Generator) -> Tensor:
    """(shots, samples, 2) in cycles per pixel."""
    return torch.from_numpy(PATTERNS[conditions["trajectory"]](max(shape), conditions["acceleration"], rng))


def in_a_common_layout(frequencies: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """A trajectory cut into rows of this length, with blank ones up to a power of two; and which samples are its own.

    Problems with different numbers of shots can then share a batch.
    """
    count = frequencies.numel() // 2
    rows = 2 ** math.ceil(math.log2(math.ceil(count / length)))
    padded = torch.from_numpy(np.resize(frequencies.numpy(), (rows, length, 2)))
    return padded, (torch.arange(rows * length) < count).view(rows, length)


@dataclass(frozen=True)
class ShotRecipe(Recipe):
    """Scans whose maps and noise level are known.

    Attributes:
        image: Complex (batch, 1, height, width).
        loops: None for one uniform coil.
        frequencies: (batch, shots, samples, 2).
        sampled: Boolean (batch, shots, samples).
        noise_std: (batch,). `snr` replaces it, unless that is None.
        rngs: The generator of each sample's noise.
    """

    image: Tensor
    loops: Loops | None
    frequencies: Tensor
    sampled: Tensor
    noise_std: Tensor
    snr: float | None
    real: bool
    rngs: batches.Objects

    def acquire(self) -> tuple[Tensor, Tensor | None, Tensor]:
        """The (batch, coils, shots, samples) k-space, the maps and the noise level."""
        shape, sampled = self.image.shape[2:], self.sampled[:, None]
        maps = None if self.loops is None else self.loops.maps(shape)[:, None]
        coil_images = self.image if maps is None else self.image * maps[:, 0]
        clean = sampled * Nufft(self.frequencies, shape).forward(coil_images)
        noise_std = self.noise_std.view(-1, 1, 1, 1) if self.snr is None else noise_for_snr(clean, sampled, self.snr)
        return clean + noise_std * sampled * white_noise(clean, self.rngs), maps, noise_std

    def simulate(self) -> Examples:
        kspace, maps, noise_std = self.acquire()
        operator = NonCartesianOperator.along(self.frequencies, self.image.shape[2:], self.sampled)
        operator = replace(operator, maps=maps, real=self.real)
        problem = Problem.normalised(operator, operator.weigh(kspace), operator.weigh_noise(noise_std), real=self.real)
        exact = self.image / problem.scale
        return Examples(problem, exact[:, 0].abs(), 1 / problem.scale.flatten(), exact=exact)
