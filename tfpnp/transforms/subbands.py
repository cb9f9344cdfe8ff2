"""An image's coefficients as one array, with sums and values for each subband."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from tfpnp.transforms.wavelets import Wavelet


@dataclass(frozen=True)
class Subbands:
    """Coefficients are (batch, sets, 1, count), and values for each subband (batch, subbands, 1, 1).

    A wavelet with no levels leaves the pixels as they are, in a single subband.
    """

    wavelet: Wavelet
    shape: tuple[int, ...]

    @classmethod
    def of(cls, wavelet: Wavelet, image: Tensor) -> "Subbands":
        return cls(wavelet, tuple(image.shape[-2:]))

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        top = self.wavelet.levels
        rows, columns = (-(-side // 2**top) for side in self.shape)
        return [(rows << step, columns << step) for step in [0, *(level for level in range(top) for _ in range(3))]]

    def analyse(self, image: Tensor) -> Tensor:
        return self.pack(self.wavelet.analyse(image))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return self.wavelet.synthesise(self.unpack(coefficients), self.shape)

    def pack(self, bands: list[Tensor]) -> Tensor:
        return torch.cat([band.flatten(2) for band in bands], 2)[:, :, None]

    def unpack(self, coefficients: Tensor) -> list[Tensor]:
        parts = coefficients[:, :, 0].split([rows * columns for rows, columns in self.shapes], 2)
        return [part.unflatten(2, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def total(self, values: Tensor) -> Tensor:
        return torch.cat([band.sum((1, 2, 3), keepdim=True) for band in self.unpack(values)], 1)

    def mean(self, values: Tensor, support: Tensor) -> Tensor:
        """Over the coefficients at which `support` is 1."""
        return self.total(values * support) / self.total(support).clamp_min(1)

    def spread(self, values: Tensor) -> Tensor:
        """Each subband's value at all of its coefficients."""
        return self.pack(
            [value.expand(-1, -1, *shape) for value, shape in zip(values.split(1, 1), self.shapes, strict=True)]
        )

    def block_means(self, image: Tensor) -> list[Tensor]:
        """For each subband, the means of (batch, ·, height, width) over the pixels of each coefficient's Haar block."""
        levels = [self.wavelet.levels, *(level for level in range(self.wavelet.levels, 0, -1) for _ in range(3))]
        side = 2**self.wavelet.levels
        padded = torch.nn.functional.pad(image, (0, -self.shape[1] % side, 0, -self.shape[0] % side))
        means = {n: padded.unflatten(3, (-1, 2**n)).unflatten(2, (-1, 2**n)).mean((3, 5)) for n in set(levels)}
        return [means[level] for level in levels]

    def support(self, pixels: Tensor) -> Tensor:
        """1 at the coefficients whose block touches these pixels, else 0."""
        return (self.pack(self.block_means(pixels.float())) > 0).float()


PIXELS = Wavelet(levels=0)
