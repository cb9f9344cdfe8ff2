"""Blurring, with or without a loss of pixels."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor
from torch.fft import fft2, ifft2

from tfpnp.errors import require
from tfpnp.physics.operators import Operator
from tfpnp.transforms.algebra import power


@dataclass(frozen=True)
class Blur(Operator):
    """Circular convolution, after which every `stride`-th row and column is kept. Build one with `of`.

    Attributes:
        transfer: The kernel's uncentred FFT: (batch, 1, height, width).
    """

    transfer: Tensor
    stride: int = 1

    per_sample = ("transfer",)

    @classmethod
    def of(cls, kernel: Tensor, shape: tuple[int, ...], stride: int = 1) -> "Blur":
        """For images of a (height, width), and a real 2-D kernel whose origin is at its middle, n // 2."""
        require(shape[0] % stride == shape[1] % stride == 0, f"the sides {shape} must be multiples of {stride}")
        rows, columns = ((torch.arange(n) - n // 2) % side for n, side in zip(kernel.shape, shape, strict=True))
        wrapped = kernel.new_zeros(shape).index_put((rows[:, None], columns), kernel, accumulate=True)
        return cls(fft2(wrapped)[None, None], stride)

    def forward(self, image: Tensor) -> Tensor:
        return _like(image, ifft2(self._fold(self.transfer * fft2(image))))

    def adjoint(self, measurements: Tensor) -> Tensor:
        return _like(measurements, ifft2(self._spread(fft2(measurements))))

    def norm(self, image: Tensor) -> Tensor:
        return self._fold(power(self.transfer)).amax((2, 3), keepdim=True).sqrt()

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """Exact, by Woodbury's identity: A Aᴴ is a convolution on the coarse grid."""
        residual = fft2(backprojection) - self._spread(self._fold(self.transfer * fft2(centre)))
        coarse = self._fold(self.transfer * residual) / (self._fold(power(self.transfer)) + mu)
        return centre + _like(centre, ifft2(residual - self._spread(coarse))) / mu

    def _fold(self, spectrum: Tensor) -> Tensor:
        """Dropping pixels averages the frequencies that alias."""
        if self.stride == 1:
            return spectrum
        return spectrum.unflatten(3, (self.stride, -1)).unflatten(2, (self.stride, -1)).mean((2, 4))

    def _spread(self, spectrum: Tensor) -> Tensor:
        return self.transfer.conj() * spectrum.tile(self.stride, self.stride)


def gaussian_kernel(width: float) -> Tensor:
    """With a standard deviation of `width` pixels, and a sum of 1."""
    offsets = torch.arange(-math.ceil(4 * width), math.ceil(4 * width) + 1)
    profile = torch.exp(-0.5 * (offsets / max(width, 1e-3)) ** 2)
    return torch.outer(profile, profile) / profile.sum() ** 2


def motion_kernel(width: float, rng: Generator) -> Tensor:
    """The trace of a shaken camera, whose root mean square radius is that of a Gaussian kernel of this width."""
    heading = torch.from_numpy(rng.uniform(0, 2 * math.pi) + rng.normal(0, 0.15, 200).cumsum())
    path = torch.stack([heading.sin(), heading.cos()], 1).cumsum(0).float()
    path -= path.mean(0)
    path *= width / path.square().mean().sqrt()
    reach = math.ceil(path.abs().max()) + 1
    # Each point is shared linearly among the four pixels about it.
    rows, columns = F.relu(1 - (path.T[..., None] - torch.arange(-reach, reach + 1)).abs())
    return rows.T @ columns / len(path)


def _like(given: Tensor, result: Tensor) -> Tensor:
    return result if given.is_complex() else result.real
