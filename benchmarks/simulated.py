"""Simulated scans for the benchmarks, and ℓ1 reconstruction tuned against their truth."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from protocol import best_weight
from torch import Tensor

import tfpnp
from tfpnp import ASSETS
from tfpnp.data.dataset import load_items
from tfpnp.data.modality import make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.mri.simulation import coil_maps, smooth_phase
from tfpnp.physics.random import complex_noise
from tfpnp.solvers import SOLVERS
from tfpnp.transforms.fourier import fft
from tfpnp.tuning.controllers import Schedule


def images_in(folder: Path, side: int) -> list:
    return load_items(folder, make_modality("mri", DataSettings(size=side)))


def embedded_images(side: int) -> list[Tensor]:
    return [item.image for item in images_in(ASSETS / "images/validation", side)[2:6]]


@dataclass(frozen=True)
class Simulated:
    """A magnitude image with a peak of 1, and all else that makes its scan. Maps and noise level are told."""

    truth: Tensor
    mask: Tensor
    maps: Tensor | None
    phase: Tensor
    noise_std: float
    noise: Tensor

    @classmethod
    def of(cls, truth: Tensor, mask: np.ndarray, coils: int, noise_std: float, rng: Generator) -> "Simulated":
        shape = tuple(truth.shape)
        maps = coil_maps(shape, coils, rng) if coils > 1 else None
        noise = noise_std * complex_noise((coils, *shape), rng)
        return cls(truth, torch.from_numpy(mask), maps, smooth_phase(shape, rng), noise_std, noise)

    @property
    def kspace(self) -> Tensor:
        image = self.truth * self.phase
        return self.mask * (fft(image if self.maps is None else image * self.maps) + self.noise)

    def reconstruct(self, **options) -> Tensor:
        return tfpnp.reconstruct(self.kspace, **{"maps": self.maps, "noise_std": self.noise_std} | options).image.abs()

    def psnr(self, image: Tensor) -> float:
        return float(-10 * (image - self.truth).square().mean().log10())

    def tuned_l1(self) -> tuple[dict, float]:
        """The options for `l1_fista` with the best weight for this case, and its PSNR."""

        def options(weight: float) -> dict:
            return {"solver": "l1_fista", "policy": Schedule(SOLVERS["l1_fista"].iterations, weight=weight)}

        # Without noise ever smaller weights may be level, so gains under a hundredth of a dB do not count.
        psnr = cache(lambda weight: round(self.psnr(self.reconstruct(**options(weight))), 2))
        weight = best_weight(psnr, max(1.2 * self.noise_std**1.3, 5e-4))
        return options(weight), psnr(weight)
