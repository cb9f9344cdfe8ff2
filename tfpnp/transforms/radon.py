"""The Radon transform and its exact transpose, with no stored matrix.

A view is taken in two stages. The image's rows are shifted by linear interpolation until the rays are vertical, and
summed (Joseph 1982); for rays nearer the horizontal, columns take the place of rows. These sums lie 0.7 to 1 pixel
apart, and are then spread onto the detector's bins by a windowed sinc. Shifting whole rows reads memory in order, which
makes it many times as fast as interpolating along each ray.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.hardware import is_accelerator

TAPS = 6
KAISER_BETA = 5.0
# How many numbers are copied at once: what a CPU's cache holds, and enough to keep an accelerator busy.
CPU_BLOCK = 2**18
ACCELERATOR_BLOCK = 2**26


@dataclass(frozen=True)
class Shears:
    """The views of an image whose rays all lie within 45° of its columns. Build them with `of`.

    Attributes:
        shifts: (views, rows), the whole pixels by which each row moves to the right.
        shares: (views, rows, 2), what of a pixel lands there and one further.
        targets: (views, length, TAPS), the bins that each sum is spread onto, numbered across all the views.
        weights: Of those bins.
    """

    width: int
    bins: int
    shifts: Tensor
    shares: Tensor
    targets: Tensor
    weights: Tensor

    @classmethod
    def of(cls, shape: tuple[int, int], bins: int, corner: Tensor, down: Tensor, across: Tensor) -> "Shears":
        """In each view, pixel (row, column) falls on the bin corner + row × down + column × across.

        The detector must reach TAPS / 2 + 1 bins beyond every pixel.
        """
        height, width = shape
        shifts = (down / across)[:, None] * torch.arange(height)
        lowest = shifts.amin(1, keepdim=True)
        shifts = shifts - lowest
        length = width + math.floor(shifts.max()) + 1
        places = (corner[:, None] + across[:, None] * (lowest + torch.arange(length)))[..., None]
        near = places.floor() + torch.arange(1 - TAPS // 2, 1 + TAPS // 2)
        weights = _windowed_sinc((near - places).float())
        weights = weights / weights.sum(2, keepdim=True)
        targets = near.clamp(0, bins - 1) + bins * torch.arange(len(corner)).view(-1, 1, 1)
        shares = torch.stack([1 - shifts.frac(), shifts.frac()], 2)
        return cls(width, bins, shifts.long(), shares.float(), targets.long(), weights)

    def project(self, images: Tensor) -> Tensor:
        """(batch, rows, width) to (batch, views, bins)."""
        views, length, _ = self.weights.shape
        margin = length - self.width + 1
        padded = F.pad(images, (margin, 0, 0, 1))  # A row's margin is the end of the row before it too.
        row_starts = padded.shape[2] * torch.arange(images.shape[1], device=images.device)
        both = _window_sums(padded.flatten(1), row_starts + margin - 1 - self.shifts, self.shares, length + 1)
        sums = both[:, :, 0, 1:] + both[:, :, 1, :-1]
        spread = (sums[..., None] * self.weights).flatten(1)
        sinogram = images.new_zeros(len(images), views * self.bins)
        return sinogram.scatter_add_(1, self.targets.flatten().expand_as(spread), spread).view(-1, views, self.bins)

    def backproject(self, sinogram: Tensor) -> Tensor:
        """The transpose of `project`."""
        views, length, _ = self.weights.shape
        near = sinogram.flatten(1).gather(1, self.targets.flatten().expand(len(sinogram), -1))
        sums = (near.view(-1, views, length, TAPS) * self.weights).sum(3)
        view_starts = length * torch.arange(views, device=sinogram.device)
        both = _window_sums(sums.flatten(1), view_starts + self.shifts.T, self.shares.transpose(0, 1), self.width + 1)
        return both[:, :, 0, :-1] + both[:, :, 1, 1:]


def _window_sums(values: Tensor, starts: Tensor, weights: Tensor, length: int) -> Tensor:
    """result[b, i, k] = Σⱼ weights[i, j, k] × values[b, starts[i, j] : starts[i, j] + length], a block at a time."""
    count, size = values.shape
    windows = values.flatten().unfold(0, length, 1)
    starts = (starts + size * torch.arange(count, device=values.device).view(-1, 1, 1)).flatten(0, 1)
    weights = weights.mT.repeat(count, 1, 1)
    block = ACCELERATOR_BLOCK if is_accelerator(values.device) else CPU_BLOCK
    step = max(1, block // (starts.shape[1] * length))
    copies = values.new_empty(min(step, len(starts)) * starts.shape[1], length)
    sums = values.new_empty(len(starts), weights.shape[1], length)
    for some_starts, some_weights, some_sums in zip(*(x.split(step) for x in (starts, weights, sums)), strict=True):
        copied = torch.index_select(windows, 0, some_starts.flatten(), out=copies[: some_starts.numel()])
        torch.bmm(some_weights, copied.view(*some_starts.shape, length), out=some_sums)
    return sums.unflatten(0, (count, -1))


def _windowed_sinc(distance: Tensor) -> Tensor:
    return distance.sinc() * torch.i0(KAISER_BETA * (1 - (2 * distance / TAPS) ** 2).clamp_min(0).sqrt())
