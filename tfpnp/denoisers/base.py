"""The denoiser contract."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.wavelets import HAAR


@dataclass(frozen=True)
class Noise:
    """The noise in a batch of images, as standard deviations of each of the real and imaginary parts.

    std: (batch, 1, 1, 1) for white noise, or (batch, 13, 1, 1) for the subbands of the 4-level Haar transform.
    """

    std: Tensor

    def by_subband(self) -> Tensor:
        """(batch, 13)."""
        return self.std.flatten(1).expand(-1, HAAR.subbands)

    def white(self) -> Tensor:
        """(batch, 1, 1, 1): the deviation of white noise with the same total power."""
        levels = torch.arange(HAAR.levels, 0, -1, device=self.std.device).repeat_interleave(3)
        shares = 0.25 ** torch.cat([levels[:1], levels])
        return (self.by_subband().square() * shares).sum(1).sqrt().view(-1, 1, 1, 1)


class Denoiser(ABC):
    """Maps complex (batch, sets, height, width) images to images, each sample on its own."""

    @abstractmethod
    def __call__(self, image: Tensor, noise: Noise) -> Tensor: ...

    @property
    def identity(self) -> str:
        """Equal for denoisers that compute the same function. Policies and cached tuning results record it."""
        return f"{type(self).__qualname__}{vars(self) or ''}"
