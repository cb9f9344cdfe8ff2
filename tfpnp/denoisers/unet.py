"""The noise-conditioned network for complex images."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfpnp.physics.algebra import power
from tfpnp.physics.fourier import blur

PHASE_BLUR_PIXELS = 2.5
NOISE_PLANES = 16  # The 13 subbands, padded to a channel count that convolution kernels are fast at.


class UNet(nn.Module):
    """A residual U-Net without biases, so that f(a x, a σ) = a f(x, σ).

    The image's smooth phase is turned away before the network and put back after it, so the result is also
    indifferent to global phase. An image with no imaginary part is taken as real, with real noise.
    The convolutions run in the weights' precision; the skip from input to output is always float32.
    """

    def __init__(self, widths: Sequence[int] = (64, 96, 128), blocks: int = 3) -> None:
        super().__init__()
        self.architecture = {"widths": list(widths), "blocks": blocks}

        def stage(width: int) -> nn.Module:
            return nn.Sequential(*(_Block(width) for _ in range(blocks)))

        self.head = _convolution(8 + NOISE_PLANES, widths[0])
        self.enc = nn.ModuleList(stage(width) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.mid = stage(widths[-1])
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.dec = nn.ModuleList(stage(width) for width in widths[:-1])
        self.tail = _convolution(widths[0], 8)
        nn.init.zeros_(self.tail.weight)

    def forward(self, image: Tensor, noise_std: Tensor) -> Tensor:
        """image: complex (batch, height, width), any size. noise_std: (batch, 13), by Haar subband."""
        height, width = image.shape[-2:]
        image = _wrap_to_multiple(image, 2 ** (len(self.enc) + 1))
        smooth = blur(image.detach(), PHASE_BLUR_PIXELS) + 1e-12
        is_real = (image.imag == 0).flatten(1).all(1).view(-1, 1, 1)
        phase = torch.where(is_real, 1, smooth * power(smooth).clamp_min(1e-36).rsqrt())

        dtype = self.head.weight.dtype
        pixels = F.pixel_unshuffle(torch.view_as_real(image * phase.conj()).to(dtype).permute(0, 3, 1, 2), 2)
        levels = F.pad(noise_std, (0, NOISE_PLANES - noise_std.shape[1])).to(dtype)
        planes = levels[:, None, None].expand(-1, *pixels.shape[-2:], -1)
        features = torch.cat([pixels.permute(0, 2, 3, 1), planes], -1).permute(0, 3, 1, 2)  # Channels last.
        residual = F.pixel_shuffle(self._residual(features), 2).float()
        return (image + phase * torch.complex(residual[:, 0], residual[:, 1]))[:, :height, :width]

    def _residual(self, features: Tensor) -> Tensor:
        features = self.head(features)
        skips = []
        for stage, down in zip(self.enc, self.down, strict=True):
            skips.append(stage(features))
            features = down(skips[-1])
        features = self.mid(features)
        for level in reversed(range(len(skips))):
            features = self.dec[level](self.up[level](features).add_(skips[level]))
        return self.tail(features)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.a, self.b = _convolution(width, width), _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.b(self.a(features).relu_()).add_(features)


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


def _wrap_to_multiple(image: Tensor, multiple: int) -> Tensor:
    """Extend the image periodically, as Fourier encoding does."""
    for axis in (-2, -1):
        side = image.shape[axis]
        if side % multiple:
            image = image.index_select(axis, torch.arange(side + -side % multiple, device=image.device) % side)
    return image
