"""Fᴴ W F of a non-uniform Fourier transform F, as a convolution on a grid of twice the size."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tfpnp.hardware import is_accelerator
from tfpnp.transforms.nufft import Nufft, fast_length

CELLS_IN_CACHE = 2**18  # A CPU is fastest when it transforms no more than this at once.


def doubled(frequencies: Tensor, shape: Sequence[int]) -> Nufft:
    """The transform on a grid that holds every difference between two pixels of an image of this shape."""
    return Nufft(frequencies, [fast_length(2 * side) for side in shape])


def transfer_function(transform: Nufft, weights: Tensor, shape: Sequence[int]) -> Tensor:
    """Real (batch, 1, ·, ·), for `convolve`. transform: `doubled`. weights: real, (batch, 1, ...)."""
    spread = torch.fft.ifftshift(transform.adjoint(weights + 0j), (-2, -1))
    return torch.fft.fft2(spread, norm="ortho").real.mT.contiguous() / math.prod(shape)


def convolve(images: Tensor, transfer: Tensor) -> Tensor:
    """Fᴴ W F of (batch, channels, height, width) images. Rows that hold only padding are never transformed."""
    height, width = images.shape[2:]
    columns, rows = transfer.shape[2:]

    def of_some(part: Tensor) -> Tensor:
        spectrum = torch.fft.fft(torch.fft.fft(part, columns).mT, rows).mul_(transfer)
        return torch.fft.ifft(torch.fft.ifft(spectrum, norm="forward")[..., :height].mT, norm="forward")[..., :width]

    at_once = max(1, CELLS_IN_CACHE // (len(images) * rows * columns))
    if is_accelerator(images.device) or at_once >= images.shape[1]:
        return of_some(images)
    return torch.cat([of_some(part) for part in images.split(at_once, 1)], 1)
