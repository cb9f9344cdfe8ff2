"""Denoisers: each maps an image and a description of its noise to an image."""

from pathlib import Path

from tfpnp import ASSETS
from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.denoisers.learned import LearnedDenoiser
from tfpnp.errors import require

__all__ = ["Denoiser", "LearnedDenoiser", "Noise", "load_denoiser"]

SHIPPED = {"unet": ASSETS / "denoisers" / "unet.safetensors"}


def load_denoiser(denoiser: str | Path | Denoiser | None = None) -> Denoiser:
    """A denoiser by name, from a file, or from a training run's folder. The default is the shipped U-Net."""
    if isinstance(denoiser, Denoiser):
        return denoiser
    path = SHIPPED.get(str(denoiser or "unet"), Path(denoiser or ""))
    require(path.exists(), f"denoiser {str(denoiser)!r} is neither a file nor one of: {', '.join(SHIPPED)}")
    return LearnedDenoiser.load(path)
