"""The Fourier transform at arbitrary frequencies, by Kaiser-Bessel gridding (Beatty, Nishimura and Pauly 2005)."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

WIDTH = 5  # Of the kernel, in cells of the grid.
OVERSAMPLING = 1.5
BETA = math.pi * math.sqrt((WIDTH / OVERSAMPLING * (OVERSAMPLING - 0.5)) ** 2 - 0.8)


class Nufft:
    """y(f) = Σₙ x(n) exp(−2πi f·n) / √(height width), with n counted from the pixel at shape // 2.

    On a grid this is the centred orthonormal transform. Its relative error is about 3e-4.

    Args:
        frequencies: (batch, ..., 2) in cycles per pixel, along the height and the width.
        shape: Of the images.
    """

    def __init__(self, frequencies: Tensor, shape: Sequence[int]) -> None:
        self.frequencies = frequencies
        self.shape = tuple(shape)
        self.grid = tuple(fast_length(math.ceil(OVERSAMPLING * side)) for side in shape)

    def forward(self, images: Tensor) -> Tensor:
        """From complex (batch, channels, height, width) to (batch, channels, ...)."""
        cells, weights = self._neighbours
        spectrum = torch.fft.fft2(self._on_grid(images * self._correction))
        samples = F.embedding_bag(cells, _as_table(spectrum), mode="sum", per_sample_weights=weights)
        return _from_table(samples, len(images)).unflatten(2, self.frequencies.shape[1:-1])

    def adjoint(self, samples: Tensor) -> Tensor:
        sources, starts, weights = self._contributions
        spectrum = F.embedding_bag(sources, _as_table(samples), starts, mode="sum", per_sample_weights=weights)
        images = torch.fft.ifft2(_from_table(spectrum, len(samples)).unflatten(2, self.grid), norm="forward")
        rows, columns = self._places
        return images[..., rows, :][..., columns] * self._correction

    def _on_grid(self, images: Tensor) -> Tensor:
        rows, columns = self._places
        padded = images.new_zeros(*images.shape[:2], *self.grid)
        padded[..., rows[:, None], columns] = images
        return padded

    @cached_property
    def _places(self) -> list[Tensor]:
        """Of the image's rows and columns on the grid, whose origin is at 0."""
        return [self._pixels(side) % length for side, length in zip(self.shape, self.grid, strict=True)]

    @cached_property
    def _correction(self) -> Tensor:
        """The inverse of the kernel's transform."""
        factors = []
        for side, length in zip(self.shape, self.grid, strict=True):
            root = (BETA**2 - (math.pi * WIDTH / length * self._pixels(side)) ** 2).sqrt()
            factors.append(root / (WIDTH * math.sqrt(side) * root.sinh()))
        return factors[0][:, None] * factors[1]

    def _pixels(self, side: int) -> Tensor:
        return torch.arange(side, device=self.frequencies.device) - side // 2

    @cached_property
    def _neighbours(self) -> tuple[Tensor, Tensor]:
        """For each sample of the whole batch, the cells about it and the kernel's values there."""
        steps = torch.arange(WIDTH, dtype=torch.int32, device=self.frequencies.device)
        cells, weights = [], []
        for frequency, length in zip(self.frequencies.flatten(1, -2).unbind(2), self.grid, strict=True):
            position = frequency[..., None] * length
            near = (position - WIDTH / 2).ceil().int() + steps
            cells.append(near % length)
            kernel = torch.special.i0(BETA * (1 - (2 / WIDTH * (near - position)) ** 2).clamp_min(0).sqrt())
            weights.append(kernel)
        planes = torch.arange(len(self.frequencies), dtype=torch.int32, device=steps.device).view(-1, 1, 1)
        rows = (planes * self.grid[0] + cells[0]) * self.grid[1]
        flat = rows[..., None] + cells[1][..., None, :]
        return flat.view(-1, WIDTH**2), (weights[0][..., None] * weights[1][..., None, :]).view(-1, WIDTH**2)

    @cached_property
    def _contributions(self) -> tuple[Tensor, Tensor, Tensor]:
        """The same sorted by cell: the samples, where each cell's run of them starts, and the kernel's values."""
        cells, weights = self._neighbours
        ordered, order = cells.flatten().sort(stable=True)
        every_cell = torch.arange(len(self.frequencies) * math.prod(self.grid), dtype=torch.int32, device=cells.device)
        starts = torch.searchsorted(ordered, every_cell, out_int32=True)
        return order.int() // WIDTH**2, starts, weights.flatten()[order]


def fast_length(least: int) -> int:
    """The next length with no prime factor above 5."""
    length = least
    while 30**12 % length:
        length += 1
    return length


def _as_table(values: Tensor) -> Tensor:
    """Complex (batch, channels, ...) as real (batch × positions, 2 channels)."""
    return torch.view_as_real(values.resolve_conj().flatten(2).mT.contiguous()).view(-1, 2 * values.shape[1])


def _from_table(table: Tensor, count: int) -> Tensor:
    return torch.view_as_complex(table.view(count, -1, table.shape[1] // 2, 2)).mT
