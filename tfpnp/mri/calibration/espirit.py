"""Coil maps by ESPIRiT (Uecker et al., Magnetic Resonance in Medicine 2014)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.transforms.algebra import power, root_sum_of_squares
from tfpnp.transforms.fourier import ifft, resize_centre

KERNEL = 6
THRESHOLD = 0.005  # Of the largest singular value.
NOISE_MARGIN = 1.15  # Over the largest singular value that noise alone would have.
SUPPORT = 0.93  # The least eigenvalue of a pixel that is kept.
FOLDED_SHARE = 0.0005  # Of the energy, in second eigenvectors whose eigenvalue is near 1 too.
COARSE_SIDE = 48


@dataclass(frozen=True)
class Eigenmaps:
    """One slice's leading eigenvectors (sets, coils, h, w) and eigenvalues (sets, h, w), on any centred grid."""

    vectors: Tensor
    values: Tensor

    def maps(self, shape: tuple[int, ...]) -> Tensor:
        """(sets, coils, height, width): of unit norm on the support, and zero outside it."""
        vectors, values = resample(self.vectors, shape), resample(self.values, shape)
        return vectors * ((values > SUPPORT) / root_sum_of_squares(vectors))[:, None]


def espirit(block: Tensor, noise_std: Tensor, shape: tuple[int, ...]) -> list[Eigenmaps]:
    """For each slice of a fully sampled (batch, coils, h, w) block, one set of maps, or two if its view is folded.

    The operator has few harmonics, so one set is found on a coarse grid. Two sets may swap from pixel to pixel.
    """
    matrix, kernel = calibration_matrix(block)
    energies, basis = torch.linalg.eigh(matrix @ matrix.mH)  # Faster than an SVD, and exact enough above THRESHOLD.
    singular = energies.clamp_min(0).sqrt()
    noise_edge = math.sqrt(2) * noise_std[:, None] * sum(map(math.sqrt, matrix.shape[1:]))
    signal = singular > torch.maximum(THRESHOLD * singular[:, -1:], NOISE_MARGIN * noise_edge)
    kernels = _correlations(basis * signal[:, None], *kernel)
    vectors, values = _decompose(kernels, tuple(min(side, COARSE_SIDE) for side in shape))
    folded = (_share_of_second_set(block, vectors, values) > FOLDED_SHARE).tolist()
    return [
        Eigenmaps(*(part[0] for part in _decompose(kernels[i : i + 1], shape)))
        if two_sets
        else Eigenmaps(vectors[i, :1], values[i, :1])
        for i, two_sets in enumerate(folded)
    ]


def calibration_matrix(block: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """A matrix for each slice, whose columns are the patches of the block in all coils; and the patches' shape."""
    kernel = tuple(min(KERNEL, (side + 2) // 3) for side in block.shape[2:])
    patches = block.unfold(2, kernel[0], 1).unfold(3, kernel[1], 1).permute(0, 1, 4, 5, 2, 3)
    return patches.flatten(4).flatten(1, 3), kernel


def _share_of_second_set(block: Tensor, vectors: Tensor, values: Tensor) -> Tensor:
    """Second eigenvalues also come near 1 by chance in the background, where they hold no signal."""
    rows, columns = (torch.hann_window(n + 2, periodic=False, device=block.device)[1:-1] for n in block.shape[2:])
    images = ifft(resize_centre(block * (rows[:, None] * columns).sqrt(), values.shape[2:]))
    second = power((vectors[:, 1].conj() * images).sum(1)) * (values[:, 1] > SUPPORT)
    return second.sum((1, 2)) / power(images).sum((1, 2, 3))


def _correlations(basis: Tensor, height: int, width: int) -> Tensor:
    """The projection onto the basis, averaged over patch positions: a (batch, coils, coils, ·, ·) convolution."""
    projection = (basis @ basis.mH).unflatten(2, (-1, height, width)).unflatten(1, (-1, height, width))
    coils = projection.shape[1]
    kernels = projection.new_zeros(len(basis), coils, coils, 2 * height - 1, 2 * width - 1)
    for row in range(height):
        for column in range(width):
            kernels[..., row : row + height, column : column + width] += projection[:, :, row, column].flip(-2, -1)
    return kernels / (height * width)


def _decompose(kernels: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The two leading eigenvectors and values at each pixel, with the phase of the first coil turned away.

    After compression that coil is the strongest principal component, which is smooth and nowhere dead.
    """
    rows, columns = (
        torch.exp(2j * math.pi * _centred(side, kernels.device)[:, None] * _centred(taps, kernels.device) / side)
        for side, taps in zip(shape, kernels.shape[-2:], strict=True)
    )
    values, vectors = torch.linalg.eigh(torch.einsum("bcdij,yi,xj->byxcd", kernels, rows, columns))
    vectors, values = vectors[..., [-1, -2]].permute(0, 4, 3, 1, 2), values[..., [-1, -2]].permute(0, 3, 1, 2)
    return vectors * torch.exp(-1j * vectors[:, :, :1].angle()), values


def _centred(length: int, device: torch.device) -> Tensor:
    return torch.arange(length, device=device) - length // 2


def resample(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Periodic cubic (Catmull-Rom) interpolation between centred grids."""
    for side in shape:
        coarse = values.shape[-2]
        position = _centred(side, values.device) * (coarse / side) + coarse // 2
        distance = (
            (position[:, None] - torch.arange(coarse, device=values.device) + coarse / 2) % coarse - coarse / 2
        ).abs()
        near, far = (1.5 * distance - 2.5) * distance**2 + 1, -0.5 * (distance - 1) * (distance - 2) ** 2
        weights = torch.where(distance < 1, near, far * (distance < 2))
        values = values.mT @ weights.T.to(values.dtype)
    return values
