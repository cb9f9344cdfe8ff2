"""Denoising networks for complex images."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfpnp.denoisers.base import Noise
from tfpnp.errors import require
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import blur
from tfpnp.transforms.probes import random_normal
from tfpnp.transforms.wavelets import HAAR

PHASE_BLUR_PIXELS = 2.5
AIR = 0.003  # Of the blurred image's peak.
NOISE_PLANES = 16  # What describes the noise is padded to a channel count that convolution kernels are fast at.
INPUTS = 8 + NOISE_PLANES


class Network(nn.Module):
    """What the networks share. They work on 2 × 2 blocks of pixels, and have no biases, so f(a x, a σ) = a f(x, σ).

    The image's smooth phase is turned away before the network and put back after it. An image with no imaginary part
    is taken as real, with real noise. The convolutions run in the weights' precision; the skip from input to output
    is always float32.

    The noise is described by 13 constant planes, one for each subband, or with `side_channel` only by an independent
    draw of noise like it, as in corr+corr (Shastri et al. 2022). A fixed first layer turns that draw into local
    deviations: given the raw draw, a network learns to ignore it and to guess the noise from the image.
    """

    head: nn.Conv2d
    tail: nn.Conv2d
    multiple = 2

    def __init__(self, side_channel: bool, **architecture: Any) -> None:
        super().__init__()
        self.side_channel, self.architecture = side_channel, architecture | {"side_channel": side_channel}

    def forward(self, image: Tensor, noise: Noise, draw: Tensor | None = None) -> Tensor:
        """image: complex (batch, sets, height, width), any size. draw: white noise for the side channel, else fixed."""
        dtype, (count, sets, height, width) = self.head.weight.dtype, image.shape
        if self.side_channel:
            draw = random_normal(image.shape[1:], image.real.new_full((count,), -1)) if draw is None else draw
            described = _local_deviations(self._wrap(noise.colour(draw).flatten(0, 1)))
        else:
            described = noise.by_subband().repeat_interleave(sets, 0)[:, None, None]
        image = self._wrap(image.flatten(0, 1))
        phase = _smooth_phase(image)

        pixels = F.pixel_unshuffle(torch.view_as_real(image * phase.conj()).to(dtype).permute(0, 3, 1, 2), 2)
        planes = F.pad(described, (0, NOISE_PLANES - described.shape[3])).to(dtype).expand(-1, *pixels.shape[2:], -1)
        features = torch.cat([pixels.permute(0, 2, 3, 1), planes], -1).permute(0, 3, 1, 2)  # Channels last.
        residual = F.pixel_shuffle(self.tail(self.body(self.head(features))), 2).float()
        denoised = image + phase * torch.complex(residual[:, 0], residual[:, 1])
        return denoised[:, :height, :width].unflatten(0, (count, sets))

    def body(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def _wrap(self, image: Tensor) -> Tensor:
        """Extend the image periodically, as Fourier encoding does, to sides that the network can halve."""
        for axis in (-2, -1):
            side = image.shape[axis]
            if extra := -side % self.multiple:
                image = image.index_select(axis, torch.arange(side + extra, device=image.device) % side)
        return image


class UNet(Network):
    """A U-Net with `blocks` residual blocks at each of its widths: one number for all, or one for each."""

    def __init__(
        self, widths: Sequence[int] = (64, 96, 128), blocks: int | list[int] = 3, side_channel: bool = False
    ) -> None:
        super().__init__(side_channel, kind="unet", widths=list(widths), blocks=blocks)
        self.multiple = 2 ** len(widths)
        depths = [blocks] * len(widths) if isinstance(blocks, int) else blocks
        *upper, lowest = zip(widths, depths, strict=True)

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(*(_Block(width) for _ in range(depth)))

        self.head = _convolution(INPUTS, widths[0])
        self.enc = nn.ModuleList(stage(*level) for level in upper)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.mid = stage(*lowest)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.dec = nn.ModuleList(stage(*level) for level in upper)
        self.tail = _last_convolution(widths[0])

    def body(self, features: Tensor) -> Tensor:
        skips = []
        for stage, down in zip(self.enc, self.down, strict=True):
            skips.append(stage(features))
            features = down(skips[-1])
        features = self.mid(features)
        for level in reversed(range(len(skips))):
            features = self.dec[level](self.up[level](features).add_(skips[level]))
        return features


class DnCNN(Network):
    """The plain stack of DnCNN (Zhang et al. 2017), without normalisation: `blocks` hidden layers of one width."""

    def __init__(self, widths: Sequence[int] = (64,), blocks: int = 10, side_channel: bool = False) -> None:
        super().__init__(side_channel, kind="dncnn", widths=list(widths[:1]), blocks=blocks)
        self.head = _convolution(INPUTS, widths[0])
        self.layers = nn.ModuleList(_convolution(widths[0], widths[0]) for _ in range(blocks))
        for weight in self.parameters():
            nn.init.kaiming_normal_(weight)
        self.tail = _last_convolution(widths[0])

    def body(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = layer(features.relu_())
        return features.relu_()


def make_network(kind: str = "unet", **architecture: Any) -> Network:
    kinds = {"unet": UNet, "dncnn": DnCNN}
    require(kind in kinds, f"unknown network {kind!r}; choose from: {', '.join(kinds)}")
    return kinds[kind](**architecture)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.a, self.b = _convolution(width, width), _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.b(self.a(features).relu_()).add_(features)


def _smooth_phase(image: Tensor) -> Tensor:
    """The phase of the blurred image, or 1 for a real one.

    The gradient must pass through it. A network never sees a smooth imaginary part, so with the phase held fixed its
    response to one is arbitrary, and can triple a gradient at each iteration of a solver. Only in air, where the phase
    is chance, does the gradient fade out.
    """
    smooth = blur(image, PHASE_BLUR_PIXELS) + 1e-12
    fixed = smooth.detach()
    strength = power(fixed).clamp_min(1e-36)
    turn = fixed * strength.rsqrt()
    if smooth.requires_grad:  # The angle is zero, with the slope Im(dz / z) wherever z is strong.
        angle = ((smooth - fixed) * fixed.conj()).imag / (strength + AIR**2 * strength.amax((1, 2), keepdim=True))
        turn = turn * (1 + 1j * angle)
    return torch.where((image.imag == 0).flatten(1).all(1).view(-1, 1, 1), 1, turn)


def _local_deviations(draw: Tensor) -> Tensor:
    """(batch, height / 2, width / 2, 13): the root mean square of the 5 × 5 nearest coefficients of each subband."""
    bands = HAAR.analyse(draw[:, None].float())
    local = ((F.avg_pool2d(band.square(), 5, 1, 2, count_include_pad=False) + 1e-20).sqrt() for band in bands)
    planes = torch.cat([F.interpolate(plane, bands[-1].shape[2:]) for plane in local], 1)
    return planes[..., : draw.shape[1] // 2, : draw.shape[2] // 2].permute(0, 2, 3, 1)


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


def _last_convolution(inputs: int) -> nn.Conv2d:
    """It starts at zero, so a new network starts as the identity."""
    layer = _convolution(inputs, 8)
    nn.init.zeros_(layer.weight)
    return layer
