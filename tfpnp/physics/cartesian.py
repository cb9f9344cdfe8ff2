"""Cartesian Fourier sampling, with one coil or many."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.physics.coils import CoilOperator
from tfpnp.physics.operators import derived
from tfpnp.transforms.fourier import fft, ifft
from tfpnp.transforms.probes import random_uniform

CENTRE = 0.04  # Of each side, either way from the middle.
LINES = 4  # How many times more edges a line mask has across its lines than along them.


@dataclass(frozen=True)
class CartesianOperator(CoilOperator):
    """(A x)_c = mask ⊙ F(Σ_s maps_sc ⊙ x_s), with F the centred orthonormal Fourier transform.

    mask: float zeros and ones, (batch, 1, height, width). Give a line mask length 1 along its fully sampled axis,
        and Aᴴ A needs transforms along the other axis only.
    maps: (batch, sets, coils, height, width) with a norm of at most 1 at each pixel, or None for one uniform coil.
    real: the image is real, so the adjoint keeps the real part. Images stay complex tensors.
    """

    mask: Tensor
    maps: Tensor | None = None
    real: bool = False

    per_sample = ("mask", "maps")
    gain = 1.0

    @property
    def weights(self) -> Tensor:
        return self.mask

    def sample(self, coil_images: Tensor) -> Tensor:
        return self.mask * fft(coil_images)

    def grid(self, measurements: Tensor) -> Tensor:
        return ifft(self.mask * measurements)

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """As for any operator, but exact for one uniform coil."""
        if self.maps is not None:
            return super().solve(backprojection, centre, mu, start=start, steps=steps)
        weight = self._shifted_mask.real
        if self.real:  # A real image's sample at k is also one at −k.
            weight = (weight + weight.flip(-2, -1).roll((1, 1), (-2, -1))) / 2
        residual = torch.fft.fft2(backprojection) - weight * torch.fft.fft2(centre)
        return self._restrict(centre + torch.fft.ifft2(residual * ((weight > 0) / (weight + mu))))

    def spare(self, image: Tensor, share: float, seeds: Tensor) -> Tensor:
        """Whole lines of a line mask, or else points, and at least one. None is from the centre of k-space."""
        height, width = image.shape[2:]
        sampled = self.mask.expand(-1, -1, height, width) > 0
        rows, columns = (_is_outer(side, image.device) for side in (height, width))
        keys = torch.where(rows[:, None] | columns, random_uniform((1, height, width), seeds), 2)
        # Lines may be partial echoes, or be cut to an ellipse, so they are known by their having no gaps.
        gaps_down, gaps_across = ((sampled != sampled.roll(1, axis)).sum((2, 3), keepdim=True) for axis in (2, 3))
        for lines, outer, shape in (
            (LINES * gaps_down < gaps_across, columns, (1, 1, width)),
            (LINES * gaps_across < gaps_down, rows[:, None], (1, height, 1)),
        ):
            keys = torch.where(lines, torch.where(outer, random_uniform(shape, seeds), 2), keys)
        keys = torch.where(sampled, keys, 2)
        return keys <= keys.amin((2, 3), keepdim=True).clamp(share, 1)

    def without(self, mask: Tensor) -> "CartesianOperator":
        kept = self.mask * ~mask
        for axis in (2, 3):  # Whole lines stay whole lines.
            kept = kept.narrow(axis, 0, self.mask.shape[axis])
        return replace(self, mask=kept)

    def _convolve(self, image: Tensor) -> Tensor:
        if self.maps is not None and self.mask.shape[3] == 1 < self.mask.shape[2]:
            return self._transposed._convolve(image.mT.contiguous()).mT.contiguous()
        # Fᴴ mask F is a circular convolution. It commutes with shifts, so only the mask has to be shifted.
        axes = [axis for axis in (-2, -1) if self.mask.shape[axis] > 1] or [-1]
        spectrum = torch.fft.fftn(self.expand(self._restrict(image)), dim=axes)
        return self.combine(torch.fft.ifftn(spectrum.mul_(self._shifted_mask), dim=axes))

    @derived
    def _transposed(self) -> "CartesianOperator":
        """FFTs along the last axis are nearly three times as fast as along the one before."""
        assert self.maps is not None
        return CartesianOperator(self.mask.mT, self.maps.mT.contiguous(), self.real)

    @derived
    def _shifted_mask(self) -> Tensor:
        return torch.fft.ifftshift(self.mask, (-2, -1)) + 0j


def _is_outer(side: int, device: torch.device) -> Tensor:
    return (torch.arange(side, device=device) - side // 2).abs() > CENTRE * side + 1
