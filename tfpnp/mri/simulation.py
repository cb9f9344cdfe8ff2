"""What a magnitude image lacks to be a scan: phase, texture and coils."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp.physics.random import complex_noise, smooth_field
from tfpnp.transforms.algebra import root_sum_of_squares
from tfpnp.transforms.fourier import blur, fft, ifft, resize_centre


def smooth_phase(shape: tuple[int, int], rng: Generator) -> Tensor:
    """exp(iφ), where φ has a random offset and varies by up to a few radians across the image."""
    angle = rng.uniform(0.2, 1.2) * smooth_field(shape, int(rng.integers(3, 7)), rng) + rng.uniform(0, 2 * math.pi)
    return _turned(angle)


def roughen(image: Tensor, rng: Generator) -> Tensor:
    """A complex image with what stored images have lost, each in a random amount. The peak stays 1.

    That is the detail that display filters removed, fine texture, and a phase that is far from smooth in places:
    bright tissue is turned and displaced as fat is, and thin structures are turned as vessels and boundaries are.
    """
    magnitude, shape = image.abs(), (image.shape[0], image.shape[1])

    def patches() -> Tensor:
        return torch.sigmoid(3 * smooth_field(shape, 5, rng) + rng.uniform(-3, 2))

    sharp = magnitude + rng.uniform(0, 2) * (magnitude - blur(magnitude, 0.7).real)
    grain = blur(complex_noise(shape, rng), rng.uniform(0.3, 1.2))
    grain = 1 + rng.uniform(0, 0.1) * rng.random() * grain / grain.real.std()
    surroundings = blur(magnitude, rng.uniform(1.5, 5)).real
    contrast = (blur(magnitude, 0.7).real - surroundings) / (surroundings + 0.05)
    threshold = rng.uniform(0.3, 0.9) + 0.15 * smooth_field(shape, 6, rng)
    fat = sharp * torch.sigmoid(16 * (magnitude + rng.uniform(0, 0.6) * contrast - threshold))
    moved = fat.roll(int(rng.integers(-2, 3)) * int(rng.random() < 0.5), int(rng.integers(2)))
    tissue = sharp - fat + moved * _turned(rng.normal(0, 1.2) * (1 + 0.3 * smooth_field(shape, 4, rng)))
    local = rng.normal(0, 1) * patches() * contrast * contrast.abs().sqrt()
    local += 0.3 * rng.random() ** 4 * patches() ** 2 * smooth_field(shape, max(shape) // 6 + 2, rng)
    rough = _turned(image.angle() + local) * tissue * grain
    return rough / rough.abs().max()


def truncate(image: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The image from the centre of its k-space, with the ringing that a scanner gives it. The peak stays 1."""
    coarse = ifft(resize_centre(fft(image), shape))
    return coarse / coarse.abs().max()


def outline(shape: tuple[int, int], rng: Generator) -> Tensor:
    """1 inside an uneven rounded shape that leaves some air at the edges, as a body does, and 0 outside it."""
    rows, columns = (torch.linspace(-1, 1, side).abs() / rng.uniform(0.8, 0.97) for side in shape)
    exponent = rng.uniform(2, 5)
    radius = (rows[:, None] ** exponent + columns**exponent) ** (1 / exponent) + 0.04 * smooth_field(shape, 6, rng)
    return torch.sigmoid((1 - radius) * min(shape) * rng.uniform(0.5, 1.5)).clamp_min(1e-4)


@dataclass(frozen=True)
class Loops:
    """Receive coils on a ring about the image, whose sides run from −1 to 1. Each field is (batch, coils, 1, 1)."""

    angle: Tensor
    distance: Tensor
    radius: Tensor
    gain: Tensor

    @classmethod
    def random(cls, coils: int, rng: Generator) -> "Loops":
        """For one scan, spread unevenly."""

        def each(low: float, high: float) -> Tensor:
            return torch.from_numpy(rng.uniform(low, high, (1, coils, 1, 1))).float()

        turns = (torch.arange(coils).view(-1, 1, 1) + each(-0.25, 0.25)) / coils + rng.random()
        return cls(
            angle=2 * math.pi * turns,
            distance=each(1.45, 1.7),
            radius=each(0.4, 0.9),
            gain=torch.polar(each(0.7, 1.3), each(0, 2 * math.pi)),
        )

    def maps(self, shape: Sequence[int]) -> Tensor:
        """(batch, coils, height, width) with Σ|map|² = 1.

        Each has the on-axis fall-off of a circular loop, and a phase that turns with the direction from it.
        """
        rows, columns = (torch.linspace(-1, 1, side, device=self.angle.device) for side in shape)
        down = rows[:, None] - self.distance * self.angle.sin()
        across = columns - self.distance * self.angle.cos()
        squared = down**2 + across**2
        strength = (1 + squared / self.radius**2) ** -1.5 * squared.rsqrt()
        maps = torch.complex(across * strength, down * strength) * self.gain
        return maps * root_sum_of_squares(maps)[:, None].reciprocal()


def coil_maps(shape: tuple[int, int], coils: int, rng: Generator) -> Tensor:
    """(coils, height, width) maps of random `Loops`."""
    return Loops.random(coils, rng).maps(shape)[0]


def _turned(angle: Tensor) -> Tensor:
    return torch.complex(angle.cos(), angle.sin())
