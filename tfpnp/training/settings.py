"""The settings of any run, and of a denoiser's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tfpnp.data.settings import DataSettings
from tfpnp.errors import require


@dataclass
class RunSettings:
    """What every training run has."""

    steps: int
    """Gradient steps."""
    validate_every: int
    """Steps in an epoch, which ends with validation and a checkpoint."""
    validation_cases: int = 24
    """How many fixed problems each validation scores."""
    seed: int = 0
    """Of the first weights and of every random draw."""
    device: str | None = None
    """By default CUDA where there is one."""

    def __post_init__(self) -> None:
        for name in ("steps", "validate_every", "validation_cases"):
            value = getattr(self, name)
            require(value is None or value >= 1, f"{name} must be at least 1, but is {value}")
        require(self.seed >= 0, f"seed must not be negative, but is {self.seed}")


@dataclass
class DenoiserTraining(RunSettings):
    """A run that trains a denoiser."""

    steps: int = 2500
    """Gradient steps."""
    validate_every: int = 250
    """Steps in an epoch, which ends with validation and a checkpoint."""
    modality: str = "mri"
    """Whose images the denoiser is to see: a name, or `module:Class`."""
    denoiser: str | None = None
    """Weights to go on from, in their own architecture. By default a new `network` is made."""
    network: str = "unet"
    """The kind of a new network: `unet` or `dncnn`."""
    side_channel: bool = False
    """Describe the noise as corr+corr does. Weights that took subband planes can be converted to that."""
    widths: list[int] = field(default_factory=lambda: [48, 64, 96])
    """The channels at each scale of a new network."""
    blocks: int = 1
    """A new U-Net's residual blocks at each scale, or a new DnCNN's hidden layers."""
    batch_size: int = 16
    """Crops in each gradient step."""
    learning_rate: float = 2.5e-3
    """Of the inner layers. The first and the last learn 2.5 times more slowly."""
    weight_decay: float = 0.05
    """Of the inner layers."""
    data: DataSettings = field(
        default_factory=lambda: DataSettings(size=None, crop=64, noise=[0.005, 0.35], real_share=0.3)
    )
    """Of these, the paths, size, crop, noise, truncation and the real, rough and outline shares apply."""

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = [*self.widths, self.blocks, self.batch_size, self.learning_rate, self.data.noise[0]]
        require(self.widths and min(sizes) > 0, "widths, blocks, batch_size, learning_rate and noise must be positive")
        require(self.data.crop, "data.crop must be set to train a denoiser")


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With keys such as `data.size`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
