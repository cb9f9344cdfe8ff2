"""Random fields and noise, drawn from a generator that is passed in."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tfpnp.transforms.algebra import power


def smooth_field(shape: tuple[int, int], knots: int, rng: Generator) -> Tensor:
    """A real (height, width) field through knots × knots standard normal values."""
    values = torch.from_numpy(rng.standard_normal((1, 1, knots, knots), dtype=np.float32))
    return F.interpolate(values, shape, mode="bicubic", align_corners=True)[0, 0]


def complex_noise(shape: tuple[int, ...], rng: Generator) -> Tensor:
    """Gaussian noise whose real and imaginary parts each have a standard deviation of 1."""
    return torch.view_as_complex(torch.from_numpy(rng.standard_normal((*shape, 2), dtype=np.float32)))


def white_noise(like: Tensor, rng: Generator) -> Tensor:
    """Gaussian noise of this shape, real or complex as the tensor is, with a deviation of 1 in each part."""
    if like.is_complex():
        return complex_noise(tuple(like.shape), rng)
    return torch.from_numpy(rng.standard_normal(like.shape, dtype=np.float32))


def noise_for_snr(measurements: Tensor, mask: Tensor, snr: float) -> float:
    """The deviation of each component of noise that lies `snr` dB under the mean power of the samples taken."""
    sampled = measurements[mask.expand(measurements.shape) > 0]
    parts = 2 if measurements.is_complex() else 1
    return float(power(sampled).mean() / parts * 10 ** (-snr / 10)) ** 0.5
