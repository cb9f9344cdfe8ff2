"""The settings of any run, and of a denoiser's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tfpnp.data.settings import DataSettings
from tfpnp.errors import require


@dataclass
class RunSettings:
    """steps: gradient steps. validate_every: steps in an epoch, which ends with validation and a checkpoint."""

    steps: int
    validate_every: int
    validation_cases: int = 24
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "validate_every", "validation_cases"):
            require(getattr(self, name) >= 1, f"{name} must be at least 1, but is {getattr(self, name)}")
        require(self.seed >= 0, f"seed must not be negative, but is {self.seed}")


@dataclass
class DenoiserTraining(RunSettings):
    """denoiser: weights to go on from, in their own architecture; by default a new `network` of `widths` and `blocks`.

    side_channel: describe the noise as corr+corr does. Weights that took subband planes can be converted to that.
    Of `data`, the paths, size, crop, noise, truncation and the real, rough and outline shares apply.
    """

    steps: int = 2500
    validate_every: int = 250
    modality: str = "mri"
    denoiser: str | None = None
    network: str = "unet"
    side_channel: bool = False
    widths: list[int] = field(default_factory=lambda: [48, 64, 96])
    blocks: int = 1
    batch_size: int = 16
    learning_rate: float = 2.5e-3
    weight_decay: float = 0.05
    data: DataSettings = field(
        default_factory=lambda: DataSettings(size=None, crop=64, noise=[0.005, 0.35], real_share=0.3)
    )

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
