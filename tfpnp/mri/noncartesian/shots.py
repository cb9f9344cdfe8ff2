"""One slice or frame of a scan with a trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.mri.calibration.coils import mix
from tfpnp.physics.noncartesian import NonCartesianOperator

# The share of a coarse image's band that samples fill. The rest lets it have sharp edges without ringing.
FILLED = 0.875


@dataclass(frozen=True)
class Shots:
    """Everything is on the host.

    Attributes:
        kspace: (coils, shots, samples) with values of order 1, and zero where nothing was measured.
        frequencies: (shots, samples, 2) in cycles per pixel.
        shape: Of the image.
        unit: What k-space was divided by: 0 if it is empty.
        maps: (sets, coils, height, width), if they are given.
        covariance: (coils, coils), E[n nᴴ] of the noise in `kspace`, if it is known.
    """

    kspace: Tensor
    frequencies: Tensor
    shape: tuple[int, ...]
    unit: float = 1.0
    maps: Tensor | None = None
    covariance: Tensor | None = None

    @property
    def sampled(self) -> Tensor:
        """Boolean (shots, samples)."""
        return (self.kspace != 0).any(0)

    def mixed(self, matrix: Tensor) -> "Shots":
        """In other coils, by a (new, coils) matrix."""
        maps = None if self.maps is None else mix(matrix, self.maps)
        return replace(self, kspace=mix(matrix, self.kspace), maps=maps, covariance=None)

    def take(self, shots: Tensor | slice) -> "Shots":
        return replace(self, kspace=self.kspace[:, shots], frequencies=self.frequencies[shots])

    def centre(self, view: Sequence[int], side: int) -> tuple[NonCartesianOperator, Tensor]:
        """The operator and (1, coils, 1, count) measurements of a coarse image.

        Args:
            view: Its field of view, in pixels of the full image.
            side: Of the coarse image.
        """
        cycles = self.frequencies * torch.tensor(view)
        near = (cycles.norm(dim=2) <= FILLED * side / 2) & self.sampled
        operator = NonCartesianOperator.along(cycles[near][None, None] / side, (side, side))
        return operator, operator.weigh(self.kspace[:, near][None, :, None])


def pooled(frames: Sequence[Shots]) -> Shots:
    """The shots of several frames, as if they were of one image."""
    strongest = max(frames, key=lambda frame: frame.unit)
    length = max(frame.kspace.shape[2] for frame in frames)
    kspace, frequencies = [], []
    for frame in frames:
        missing = length - frame.kspace.shape[2]
        kspace.append(F.pad(frame.kspace * (frame.unit / strongest.unit), (0, missing)))
        frequencies.append(F.pad(frame.frequencies, (0, 0, 0, missing)))
    return replace(strongest, kspace=torch.cat(kspace, 1), frequencies=torch.cat(frequencies))
