"""Which images to use, and how to undersample them."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tfpnp.errors import require

if TYPE_CHECKING:
    from tfpnp.solvers import Solver


@dataclass
class DataSettings:
    """path, val_path: files or folders; by default the embedded images.

    size: images are padded to a square and resized to this side; None leaves them as they are.
    crop: training problems are random crops with this side; None uses whole images.
    masks: names of masks, or files that hold one.
    acceleration, noise: [lowest, highest], drawn log-uniformly. Noise is a share of the image's peak.
    snr: in dB, the measured samples' mean power over the noise's. It replaces `noise`, and is added to raw scans.
    coils: the numbers of coils to simulate.
    truncation: images are shrunk by a factor of up to this by cutting their k-space, which makes them sharp and ring.
    outline_share: the share of training images that are given a rounded outline with air around it.
    real_share: the share of problems whose image is real and known to be.
    rough_share: the share of simulated problems with the sharpness, texture and uneven phase of raw images.
    calibrated_share: the share of simulated problems whose maps and noise level are estimated, as for a scan.
    partial_fourier_share: the share of simulated problems that lack up to 3/8 of k-space on one side.
    noise_error: in training, the noise level told is wrong by a factor of up to this, either way.

    Raw scans bring their own size, coils and noise.
    """

    path: str | None = None
    val_path: str | None = None
    size: int | None = 128
    crop: int | None = None
    masks: list[str] = field(default_factory=lambda: ["points", "lines", "radial"])
    acceleration: list[float] = field(default_factory=lambda: [2.0, 8.0])
    coils: list[int] = field(default_factory=lambda: [1, 8])
    noise: list[float] = field(default_factory=lambda: [0.003, 0.05])
    snr: float | None = None
    truncation: float = 1.0
    outline_share: float = 0.0
    real_share: float = 0.0
    rough_share: float = 0.0
    calibrated_share: float = 0.0
    partial_fourier_share: float = 0.0
    noise_error: float = 1.0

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

    def suited_to(self, solver: "Solver") -> "DataSettings":
        """For a solver that takes one coil, a mix that has such problems is narrowed to them."""
        return replace(self, coils=[1]) if solver.single_coil and 1 in self.coils else self
