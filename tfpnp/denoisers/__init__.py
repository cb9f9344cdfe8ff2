"""Denoisers: each maps an image and a description of its noise to an image."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from tfpnp import ASSETS, plugins
from tfpnp.denoisers.adapters import Bm3d, ModuleDenoiser
from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.denoisers.kernel_density import KernelDensity
from tfpnp.denoisers.learned import LearnedDenoiser
from tfpnp.denoisers.thresholding import PixelThreshold, WaveletThreshold
from tfpnp.denoisers.total_variation import TotalVariation
from tfpnp.errors import require

__all__ = [
    "Denoiser",
    "KernelDensity",
    "LearnedDenoiser",
    "ModuleDenoiser",
    "Noise",
    "PixelThreshold",
    "TotalVariation",
    "WaveletThreshold",
    "load_denoiser",
]


_shipped = cache(LearnedDenoiser.load)

DENOISERS: dict[str, Callable[[], Denoiser]] = {
    **{path.stem: partial(_shipped, path) for path in sorted((ASSETS / "denoisers").glob("*.safetensors"))},
    "wavelet": WaveletThreshold,
    "soft_threshold": PixelThreshold,
    "tv": TotalVariation,
    "bm3d": Bm3d,
}


def load_denoiser(denoiser: str | Path | Denoiser | None = None) -> Denoiser:
    """A denoiser by name, from a file or run folder, or your own as `module:name`. The default is the shipped U-Net."""
    if isinstance(denoiser, Denoiser):
        return denoiser
    name = "unet" if denoiser is None else denoiser
    require(isinstance(name, str | Path), "a denoiser is a name, a path or a Denoiser; wrap a module in ModuleDenoiser")
    if name in DENOISERS:
        return DENOISERS[str(name)]()
    if plugins.is_reference(name):
        return plugins.instance(str(name), Denoiser, "denoiser")  # type: ignore[type-abstract]
    path = Path(name).expanduser()
    require(path.exists(), f"denoiser {str(name)!r} is neither a file nor one of: {', '.join(DENOISERS)}")
    return LearnedDenoiser.load(path)
