"""Fourier sampling along any trajectory, with one coil or many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from tfpnp.physics.cartesian import CENTRE
from tfpnp.physics.coils import CoilOperator
from tfpnp.physics.operators import LinearMap, derived, probe_like
from tfpnp.transforms.algebra import dot
from tfpnp.transforms.nufft import Nufft
from tfpnp.transforms.probes import random_uniform
from tfpnp.transforms.toeplitz import convolve, doubled, transfer_function

DENSITY_STEPS = 2
POWER_STEPS = 8
POWER_MARGIN = 1.15  # Over the estimate of ‖A‖² after that many steps.
FEWEST_PIECES = 16  # Fewer shots than this are held out in parts.


@dataclass(frozen=True)
class NonCartesianOperator(CoilOperator):
    """(A x)_c = √(gain × density) ⊙ F(Σ_s maps_sc ⊙ x_s), with F as in `Nufft`. Build one with `along`.

    Its measurements are (batch, coils, shots, samples), and are a scanner's after `weigh`. The weights make Aᴴ A
    nearly a multiple of a projection, as it is on a grid, so that few steps of conjugate gradients are needed.

    Attributes:
        frequencies: (batch, shots, samples, 2) in cycles per pixel.
        density: (batch, 1, shots, samples): the area of k-space that each sample stands for, in cells of the
            Cartesian grid. It is at most 1, and 0 where nothing was measured.
        gain: (batch, 1, 1, 1), which brings ‖A‖ down to 1.
        transfer: For `convolve`, with the gain.
        shape: Of the image.
    """

    frequencies: Tensor
    density: Tensor
    gain: Tensor
    transfer: Tensor
    shape: tuple[int, ...]
    maps: Tensor | None = None
    real: bool = False

    per_sample = ("frequencies", "density", "gain", "transfer", "maps")
    modality = "radial"

    @classmethod
    def along(cls, frequencies: Tensor, shape: Sequence[int], sampled: Tensor | None = None) -> "NonCartesianOperator":
        """For one uniform coil. sampled: boolean (batch, shots, samples), by default all."""
        transform = doubled(frequencies, shape)
        taken = torch.ones_like(frequencies[..., 0]) if sampled is None else sampled.float()
        density = _density(transform, taken[:, None], shape)
        transfer = transfer_function(transform, density, shape)
        gain = 1 / (POWER_MARGIN * _largest_eigenvalue(transfer, shape))
        return cls(frequencies, density, gain, gain * transfer, tuple(shape))

    @property
    def weights(self) -> Tensor:
        return self.density

    @property
    def coverage(self) -> Tensor:
        """(batch,): the share that was measured of the disc of k-space that the pixels can hold."""
        return (self.density.sum((1, 2, 3)) / (math.pi / 4 * math.prod(self.shape))).clamp_max(1)

    def weigh(self, kspace: Tensor) -> Tensor:
        """This operator's measurements, from samples as a scanner takes them."""
        return self._factors * kspace

    def weigh_noise(self, noise_std: Tensor) -> Tensor:
        """(batch, 1, 1, 1): the level of white measurement noise that would make Aᴴ y as noisy as it is."""
        total = self.density.sum((2, 3), keepdim=True).clamp_min(1e-20)
        typical_density = self.density.square().sum((2, 3), keepdim=True) / total
        return noise_std.view(-1, 1, 1, 1) * (self.gain * typical_density).sqrt()

    def sample(self, coil_images: Tensor) -> Tensor:
        return self._factors * LinearMap.apply(coil_images, self._transform.forward, self._transform.adjoint)

    def grid(self, measurements: Tensor) -> Tensor:
        return LinearMap.apply(self._factors * measurements, self._transform.adjoint, self._transform.forward)

    def first_estimate(self, measurements: Tensor, backprojection: Tensor) -> Tensor:
        """Gridding."""
        return backprojection / self.gain

    def spare(self, image: Tensor, share: float, seeds: Tensor) -> Tensor:
        """Whole shots, or parts of them if they are few, and at least one. None is from the centre of k-space."""
        shots, samples = self.density.shape[2:]
        pieces = math.ceil(FEWEST_PIECES / shots)
        piece = torch.arange(samples, device=image.device) * pieces // samples
        outer = self.frequencies.norm(dim=3)[:, None] > CENTRE + 1 / max(self.shape)
        keys = torch.where(outer & (self.density > 0), random_uniform((1, shots, pieces), seeds)[..., piece], 2)
        return keys <= keys.amin((2, 3), keepdim=True).clamp(share, 1)

    def without(self, mask: Tensor) -> "NonCartesianOperator":
        density = self.density * ~mask
        transfer = transfer_function(doubled(self.frequencies, self.shape), density, self.shape)
        return replace(self, density=density, transfer=self.gain * transfer)

    def _convolve(self, image: Tensor) -> Tensor:
        return self.combine(convolve(self.expand(self._restrict(image)), self._complex_transfer))

    @cached_property
    def _transform(self) -> Nufft:
        return Nufft(self.frequencies, self.shape)

    @derived
    def _factors(self) -> Tensor:
        return (self.gain * self.density).sqrt()

    @derived
    def _complex_transfer(self) -> Tensor:
        return self.transfer + 0j


def _density(transform: Nufft, taken: Tensor, shape: Sequence[int]) -> Tensor:
    """Pipe and Menon's iteration (1999), with the squared spectrum of the field of view as its kernel.

    That kernel is 1 at its centre, so a sample with no neighbours gets a weight of 1, however wide the gap about it.
    """
    rows, columns = (
        (1 - (torch.arange(length, device=taken.device) - length // 2).abs() / side).clamp_min(0) * (length / side)
        for length, side in zip(transform.shape, shape, strict=True)
    )
    density = taken
    for _ in range(DENSITY_STEPS):
        crowding = transform.forward(transform.adjoint(density + 0j) * (rows[:, None] * columns)).real
        density = density / crowding.maximum(density).clamp_min(1e-12)
    return density


def _largest_eigenvalue(transfer: Tensor, shape: Sequence[int]) -> Tensor:
    transfer = transfer + 0j
    vector = probe_like(transfer.new_empty(len(transfer), 1, *shape))
    for _ in range(POWER_STEPS):
        vector = convolve(vector * dot(vector, vector).rsqrt(), transfer)
    return dot(vector, vector).sqrt()
