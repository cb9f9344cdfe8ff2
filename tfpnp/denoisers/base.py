"""The denoiser contract."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tfpnp.digests import digest
from tfpnp.transforms.subbands import Subbands
from tfpnp.transforms.wavelets import HAAR, Wavelet


@dataclass(frozen=True)
class Noise:
    """The noise in a batch of images, as standard deviations of each of the real and imaginary parts.

    Attributes:
        std: (batch, 1, 1, 1) for white noise, or (batch, subbands, 1, 1) for the subbands of `wavelet`.
        wavelet: By default Haar's, with 13 subbands.
        by_coefficient: Where known, the deviation of every coefficient, packed as by `Subbands`. `std` is then its
            root mean square in each subband.
    """

    std: Tensor
    wavelet: Wavelet = field(default_factory=lambda: HAAR)  # torch.compile cannot trace a plain default.
    by_coefficient: Tensor | None = None

    def by_subband(self) -> Tensor:
        """(batch, 13). Subbands of any 4-level wavelet stand for each other; other colours are reduced to white."""
        std = self.std if self.std.shape[1] in (1, HAAR.subbands) else self.white()
        return std.flatten(1).expand(-1, HAAR.subbands)

    def white(self) -> Tensor:
        """(batch, 1, 1, 1): the deviation of white noise with the same total power."""
        if self.std.shape[1] == 1:
            return self.std
        levels = torch.arange(self.wavelet.levels, 0, -1, device=self.std.device).repeat_interleave(3)
        shares = 0.25 ** torch.cat([levels[:1], levels])
        return (self.std.square() * shares[:, None, None]).sum(1, keepdim=True).sqrt()

    def colour(self, white: Tensor) -> Tensor:
        """Noise like this, from (batch, planes, height, width) white noise of unit deviation."""
        if self.by_coefficient is None and self.std.shape[1] == 1:
            return self.std * white
        basis = Subbands.of(self.wavelet, white)
        std = basis.spread(self.std) if self.by_coefficient is None else self.by_coefficient
        return basis.synthesise(std * basis.analyse(white))


class Denoiser(ABC):
    """Maps complex (batch, planes, height, width) images to images, each sample on its own.

    Attributes:
        differentiable: If not, policies for it are trained by the model-free gradient.
        probe_step: The finite difference for Monte-Carlo divergences, in deviations of the noise.
        keeps_aliasing: It mistakes structured errors of the size that it is told for detail, as a trained network does.
        expects_positive: It has learned that real images are not negative, so signed ones are lifted for it.
    """

    differentiable = True
    probe_step = 0.02
    keeps_aliasing = False
    expects_positive = False

    @abstractmethod
    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        """The images without this noise. Both are in normalised units."""

    @property
    def identity(self) -> str:
        """Equal for denoisers that compute the same function. Policies and cached tuning results record it."""
        return f"{type(self).__qualname__}-{digest(vars(self))}"

    def precise(self) -> "Denoiser":
        """The same function with no reduced precision, for small finite differences."""
        return self
