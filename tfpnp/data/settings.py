"""The settings under `data`."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tfpnp.errors import require

_MRI_KEYS = (
    *("masks", "acceleration", "coils", "truncation", "outline_share", "real_share"),
    *("rough_share", "calibrated_share", "partial_fourier_share", "transposed_share"),
    *("filtered_share", "correlated_share", "folded_share"),
)


class Reward(StrEnum):
    """What an image is scored by."""

    psnr = "psnr"
    """Against the true image."""
    held_out = "held_out"
    """By how well it predicts measurements that the solver was not given. This needs no true image."""


@dataclass
class DataSettings:
    """Which images to use, and under which conditions to measure them. Raw scans bring their size, coils and noise."""

    path: str | None = None
    """A file or folder; by default the embedded images."""
    val_path: str | None = None
    """Validation data; by default subjects held out of `path`."""
    size: int | None = 128
    """Images are padded to a square and resized to this side; None leaves them as they are."""
    crop: int | None = None
    """Training problems are random crops with this side; None uses whole images."""
    masks: list[str] = field(default_factory=lambda: ["points", "lines", "radial"])
    """MRI: `points`, `lines`, `equispaced`, `radial`, or files that hold a mask."""
    acceleration: list[float] = field(default_factory=lambda: [2.0, 8.0])
    """MRI: [lowest, highest], drawn log-uniformly."""
    coils: list[int] = field(default_factory=lambda: [1, 8])
    """MRI: the numbers of coils to simulate. A single-coil solver takes only the 1."""
    noise: list[float] = field(default_factory=lambda: [0.003, 0.05])
    """[lowest, highest], drawn log-uniformly, as a share of the image's peak."""
    snr: float | None = None
    """In dB, the measured samples' mean power over the noise's. It replaces `noise`, and is added to raw scans."""
    truncation: float = 1.0
    """MRI: images are shrunk by a factor of up to this by cutting their k-space, which makes them sharp and ring."""
    outline_share: float = 0.0
    """MRI: the share of training images that are given a rounded outline with air around it."""
    real_share: float = 0.0
    """MRI: the share of problems whose image is real and known to be."""
    rough_share: float = 0.0
    """MRI: the share of simulated problems with the sharpness, texture and uneven phase of raw images."""
    calibrated_share: float = 0.0
    """MRI: the share of simulated problems whose maps and noise level are estimated, as for a scan."""
    partial_fourier_share: float = 0.0
    """MRI: the share of simulated problems that lack up to 3/8 of k-space on one side."""
    transposed_share: float = 0.0
    """MRI: the share of simulated problems that are transposed, so that their lines are rows."""
    filtered_share: float = 0.0
    """MRI: the share of simulated problems whose k-space is filtered radially, or cut to an ellipse."""
    correlated_share: float = 0.0
    """MRI: the share of simulated problems whose coils have uneven, correlated noise."""
    folded_share: float = 0.0
    """MRI: the share of simulated problems of several coils with mild folding. Their maps are estimated."""
    noise_error: float = 1.0
    """In training and its validation, the noise level told is wrong by up to this factor, mostly by far less."""
    conditions: dict[str, Any] = field(default_factory=dict)
    """Other values for any of the modality's conditions: one value, a list of choices, or [lowest, highest]."""

    def __post_init__(self) -> None:
        for name, least in (("acceleration", 1), ("noise", 0)):
            ends = getattr(self, name)
            sound = len(ends) == 2 and least <= ends[0] <= ends[1] < math.inf and (ends[0] > 0 or ends[1] == 0)
            wanted = "with lowest ≥ 1" if least else "with lowest above 0, or [0, 0]"
            require(sound, f"data.{name} must be [lowest, highest] {wanted}, but is {ends}")
        for name, side in (("size", self.size), ("crop", self.crop)):
            require(side is None or side >= 16, f"data.{name} must be at least 16, but is {side}")
        require(self.masks, "data.masks is empty")
        require(self.coils and min(self.coils) >= 1, f"data.coils must list counts of 1 or more, but is {self.coils}")
        for name, value in vars(self).items():
            if name.endswith("_share"):
                require(0 <= value <= 1, f"data.{name} must be between 0 and 1, but is {value}")
        for name, factor in (("noise_error", self.noise_error), ("truncation", self.truncation)):
            require(1 <= factor < math.inf, f"data.{name} must be at least 1, but is {factor}")
        require(self.snr is None or math.isfinite(self.snr), f"data.snr must be finite, but is {self.snr}")

    def changed_for_mri(self) -> list[str]:
        """The keys that only MRI reads, and that are not at their defaults."""
        defaults = DataSettings()
        return [f"data.{name}" for name in _MRI_KEYS if getattr(self, name) != getattr(defaults, name)]
