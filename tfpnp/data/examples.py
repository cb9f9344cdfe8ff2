"""Problems together with their true images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.hardware import pixels_per_batch
from tfpnp.mri.calibration.finishing import Finishing
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import root_sum_of_squares


@dataclass(frozen=True)
class Examples:
    """truth: magnitudes (batch, height, width) in the problem's units. peak: (batch,), the peak for PSNR.

    finishing: for a calibrated scan, which is scored as `reconstruct` would return it.
    exact: the complex image, shaped like the solver's, where the maps are the true ones.
    """

    problem: Problem
    truth: Tensor
    peak: Tensor
    finishing: Finishing | None = None
    exact: Tensor | None = None

    def __len__(self) -> int:
        return len(self.problem)

    def magnitude(self, image: Tensor) -> Tensor:
        """What a solver's image is scored as."""
        return self.finishing.image(self.problem, image).abs() if self.finishing else root_sum_of_squares(image)

    def psnr(self, image: Tensor) -> Tensor:
        return psnr(self.magnitude(image), self.truth, self.peak)


def psnr(magnitude: Tensor, truth: Tensor, peak: Tensor) -> Tensor:
    """(batch,) in dB, differentiable, and at most 120."""
    return -10 * torch.log10((magnitude - truth).square().mean((1, 2)) / peak**2 + 1e-12)


def in_batches(examples: Sequence[Examples], device: torch.device) -> Iterator[tuple[list[int], Examples]]:
    """Join single examples of one layout into batches that suit the device. Yields their positions with each."""
    for group in batches.group_by_layout(examples):
        size = max(1, pixels_per_batch(device) // examples[group[0]].problem.backprojection.numel())
        for start in range(0, len(group), size):
            positions = group[start : start + size]
            yield positions, batches.to_device(batches.join([examples[i] for i in positions]), device)
