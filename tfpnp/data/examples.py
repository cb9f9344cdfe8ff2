"""Problems together with their true images."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.hardware import pixels_per_batch
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import root_sum_of_squares


@dataclass(frozen=True)
class Readout(ABC):
    """How a solver's image becomes the picture that is scored. Its tensors, if any, have the sample axis first."""

    has_reference: ClassVar[bool] = True

    @abstractmethod
    def read(self, problem: Problem, image: Tensor) -> Tensor:
        """Real (batch, height, width) in the problem's units, differentiable in the image."""

    def show(self, problem: Problem, image: Tensor) -> Tensor:
        """The same for people to look at."""
        return self.read(problem, image)


class Magnitude(Readout):
    """The root-sum-of-squares of the planes."""

    def read(self, problem: Problem, image: Tensor) -> Tensor:
        return root_sum_of_squares(image)


class RealPart(Readout):
    """The first plane, with its sign."""

    def read(self, problem: Problem, image: Tensor) -> Tensor:
        return image[:, 0].real


class Recipe(ABC):
    """Problems that have been drawn on the host, but not yet computed.

    It is a dataclass with the sample axis first, so that recipes are joined, and simulated together on the device.
    """

    @abstractmethod
    def simulate(self) -> "Examples":
        """The problems, on the device that the recipe is on."""


@dataclass(frozen=True)
class Examples(Recipe):
    """Problems with their answers.

    Attributes:
        truth: What the read-out should give: (batch, height, width) in the problem's units.
        peak: For PSNR: (batch,).
        exact: The true image in the form of the solver's, where there is one. Diagnostics need it.
    """

    problem: Problem
    truth: Tensor
    peak: Tensor
    readout: Readout = field(default_factory=Magnitude)
    exact: Tensor | None = None

    def __len__(self) -> int:
        return len(self.problem)

    def simulate(self) -> "Examples":
        return self

    def read_out(self, image: Tensor) -> Tensor:
        return self.readout.read(self.problem, image)

    def shown(self, image: Tensor) -> Tensor:
        """(batch, height, width) as a share of the peak, for figures."""
        picture = self.readout.show(self.problem, image)
        return picture / self.peak.view(-1, 1, 1) if self.readout.has_reference else picture

    def psnr(self, image: Tensor) -> Tensor:
        return psnr(self.read_out(image), self.truth, self.peak)


def psnr(image: Tensor, truth: Tensor, peak: Tensor) -> Tensor:
    """(batch,) in dB, differentiable, and at most 120."""
    return -10 * torch.log10((image - truth).square().mean((1, 2)) / peak**2 + 1e-12)


def in_batches(examples: Sequence[Examples], device: torch.device) -> Iterator[tuple[list[int], Examples]]:
    """Join single examples of one layout into batches that suit the device. Yields their positions with each."""
    for group in batches.group_by_layout(examples):
        problem = examples[group[0]].problem
        pixels = problem.backprojection.numel()
        size = max(1, pixels_per_batch(device, math.ceil(problem.measurements.numel() / pixels)) // pixels)
        for start in range(0, len(group), size):
            positions = group[start : start + size]
            yield positions, batches.to_device(batches.join([examples[i] for i in positions]), device)
