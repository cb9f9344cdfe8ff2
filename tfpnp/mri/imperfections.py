"""What scanners do that the simple model of a scan leaves out."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp.physics.random import complex_noise


def kspace_window(shape: tuple[int, int], rng: Generator) -> Tensor:
    """(height, width) weights: half the time a radial Fermi filter, and else the ones and zeros of an ellipse."""
    rows, columns = ((torch.arange(side) - side // 2) / (side / 2) for side in shape)
    radius = torch.hypot(rows[:, None], columns)
    if rng.random() < 0.5:
        return torch.sigmoid((rng.uniform(0.8, 1.1) - radius) / rng.uniform(0.02, 0.1))
    return (radius <= 1).float()


def correlate(noise: Tensor, rng: Generator) -> Tensor:
    """(1, coils, height, width) noise of the same total power, with uneven coils that share some of it."""
    coils = noise.shape[1]
    gains = torch.from_numpy(np.exp(rng.normal(0, 0.25, (coils, 1)))).float()
    mixing = gains * (torch.eye(coils) + rng.uniform(0, 0.5) * complex_noise((coils, coils), rng) / coils**0.5)
    return torch.einsum("dc,bchw->bdhw", mixing * (coils**0.5 / mixing.norm()), noise)


def folded_part(image: Tensor, maps: Tensor, rng: Generator) -> Tensor:
    """(coils, height, width): a cap of tissue that lies past the view's last column, and so shows in its first ones."""
    height, width = image.shape
    depth = rng.uniform(0.02, 0.12) * width
    middle = rng.uniform(0.3, 0.7) * height
    reach = rng.uniform(0.15, 0.4) * height
    distance = torch.hypot((torch.arange(height)[:, None] - middle) / reach, torch.arange(width) / depth)
    tissue = image.roll(int(rng.integers(width // 4, 3 * width // 4)), 1)
    return maps[..., -1:] * tissue * torch.sigmoid(2 * depth * (1 - distance))
