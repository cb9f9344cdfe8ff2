"""Soft thresholding."""

from dataclasses import dataclass

from torch import Tensor

from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.transforms.algebra import power
from tfpnp.transforms.wavelets import Wavelet

DAUBECHIES = Wavelet("db4")


def soft_threshold(values: Tensor, threshold: Tensor) -> Tensor:
    """Shrink complex magnitudes by the threshold: the proximal map of threshold × ‖·‖₁."""
    return values * (1 - threshold * (power(values) + 1e-24).rsqrt()).clamp_min(0)


@dataclass(frozen=True)
class WaveletThreshold(Denoiser):
    """Soft thresholding at `strength` deviations of each subband's noise."""

    wavelet: Wavelet = DAUBECHIES
    strength: float = 1.5

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        matches = noise.std.shape[1] == self.wavelet.subbands
        std = noise.std if matches else noise.white().expand(-1, self.wavelet.subbands, 1, 1)
        shrunk = [
            soft_threshold(band, self.strength * std[:, i, None]) for i, band in enumerate(self.wavelet.analyse(image))
        ]
        return self.wavelet.synthesise(shrunk, image.shape)


@dataclass(frozen=True)
class PixelThreshold(Denoiser):
    """Soft thresholding of a sparse signal itself. With it, `damp` is AMP and `dd_vamp` is VAMP."""

    strength: float = 1.5

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        return soft_threshold(image, self.strength * noise.white())
