"""Centred orthonormal Fourier transforms, and windows about the centre."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def fft(image: Tensor, dim: tuple[int, ...] = (-2, -1)) -> Tensor:
    """Image to k-space. In both, the origin of an axis of length n is at n // 2."""
    return torch.fft.fftshift(torch.fft.fftn(torch.fft.ifftshift(image, dim), dim=dim, norm="ortho"), dim)


def ifft(kspace: Tensor, dim: tuple[int, ...] = (-2, -1)) -> Tensor:
    """The inverse and adjoint of `fft`."""
    return torch.fft.fftshift(torch.fft.ifftn(torch.fft.ifftshift(kspace, dim), dim=dim, norm="ortho"), dim)


def blur(image: Tensor, width: float) -> Tensor:
    """Circular Gaussian blur with a standard deviation of `width` pixels. The result is complex."""
    rows, columns = (torch.fft.fftfreq(n, device=image.device) for n in image.shape[-2:])
    response = torch.exp(-2 * (math.pi * width) ** 2 * (rows[:, None] ** 2 + columns**2))
    return torch.fft.ifft2(torch.fft.fft2(image) * response)


def central(length: int, size: int) -> slice:
    """The `size` positions about the origin of an axis."""
    start = length // 2 - size // 2
    return slice(start, start + size)


def resize_centre(kspace: Tensor, shape: Sequence[int]) -> Tensor:
    """The last two axes cut or filled with zeros about their origin."""
    (top, left), (height, width) = (
        (new // 2 - old // 2 for new, old in zip(shape, kspace.shape[-2:], strict=True)),
        shape,
    )
    return F.pad(kspace, (left, width - left - kspace.shape[-1], top, height - top - kspace.shape[-2]))
