"""The conditions under which an image is measured."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.mri.io.masks import read_mask
from tfpnp.mri.masks import MASKS

# Steps of Roberts' low-discrepancy sequence in three dimensions.
_EVEN_STEPS = 1.22074408460576 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Conditions:
    mask: str
    coils: int
    acceleration: float
    noise: float
    real: bool

    @classmethod
    def random(cls, settings: DataSettings, rng: Generator) -> "Conditions":
        return cls._at(settings, int(rng.integers(len(settings.masks) * len(settings.coils))), rng.random(3))

    @classmethod
    def spread(cls, settings: DataSettings, count: int, rng: Generator) -> list["Conditions"]:
        """Conditions that cover the mix more evenly than random draws, so that few cases stand for it well."""
        kinds = len(settings.masks) * len(settings.coils)
        starts = rng.random(3) + np.stack([rng.permutation(kinds) for _ in range(3)], 1) / kinds
        return [cls._at(settings, i % kinds, (starts[i % kinds] + i // kinds * _EVEN_STEPS) % 1) for i in range(count)]

    @classmethod
    def _at(cls, settings: DataSettings, kind: int, quantiles: np.ndarray) -> "Conditions":
        mask, coils = list(product(settings.masks, settings.coils))[kind]
        acceleration, noise = (
            low and low * (high / low) ** float(quantile)
            for (low, high), quantile in zip((settings.acceleration, settings.noise), quantiles, strict=False)
        )
        return cls(mask, coils, acceleration, noise, bool(quantiles[2] < settings.real_share))

    def draw_mask(self, shape: tuple[int, int], rng: Generator, *, calibration: bool = False) -> Tensor:
        """A float (1, 1, height, width) mask, if asked with a centre that is large enough to estimate maps from."""
        centre = min(max(round(0.08 * shape[1]), 12), 24) if calibration else None
        if self.mask in MASKS:
            mask = MASKS[self.mask](shape, self.acceleration, rng, centre=centre)
        else:
            mask = users_mask(self.mask)
            fits = mask.shape in (shape, shape[1:])
            require(fits, f"the mask in {self.mask} has shape {mask.shape}, but the image has {shape}; see data.size")
        return torch.tensor(np.broadcast_to(mask, shape), dtype=torch.float32)[None, None]


@cache
def users_mask(path: str) -> np.ndarray:
    require(Path(path).is_file(), f"mask {path!r} is neither a file nor one of: {', '.join(MASKS)}")
    return read_mask(Path(path))
