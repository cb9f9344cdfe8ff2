"""Random fields and noise, drawn from a generator that is passed in."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tfpnp.hardware import upload
from tfpnp.transforms.algebra import for_each_sample, power


def smooth_field(shape: tuple[int, int], knots: int, rng: Generator) -> Tensor:
    """A real (height, width) field through knots × knots standard normal values."""
    values = torch.from_numpy(rng.standard_normal((1, 1, knots, knots), dtype=np.float32))
    return F.interpolate(values, shape, mode="bicubic", align_corners=True)[0, 0]


def complex_noise(shape: tuple[int, ...], rng: Generator) -> Tensor:
    """Gaussian noise whose real and imaginary parts each have a standard deviation of 1."""
    return torch.view_as_complex(torch.from_numpy(rng.standard_normal((*shape, 2), dtype=np.float32)))


def white_noise(like: Tensor, rngs: Sequence[Generator]) -> Tensor:
    """Gaussian noise of this batch's shape, type and device, with a deviation of 1 in each real or imaginary part.

    Each sample's comes from its own generator, so it is the same in any batch and on any device.
    """
    parts = torch.view_as_real(like.resolve_conj()) if like.is_complex() else like
    values = np.empty(parts.shape, np.float32)
    for sample, rng in zip(values, rngs, strict=True):
        rng.standard_normal(dtype=np.float32, out=sample)
    (noise,) = upload([torch.from_numpy(values)], like.device)
    return torch.view_as_complex(noise) if like.is_complex() else noise


def noise_for_snr(measurements: Tensor, mask: Tensor, snr: float) -> Tensor:
    """The deviation of each part of noise that lies `snr` dB under the mean power of the samples taken.

    There is one for each sample of the batch, shaped to multiply the measurements.
    """
    taken = (mask.expand(measurements.shape) > 0).flatten(1)
    mean_power = (power(measurements).flatten(1) * taken).sum(1) / taken.sum(1)
    parts = 2 if measurements.is_complex() else 1
    return for_each_sample((mean_power / parts * 10 ** (-snr / 10)).sqrt(), measurements)
