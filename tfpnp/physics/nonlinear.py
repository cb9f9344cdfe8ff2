"""The contract of measurements that are not linear in the image."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from tfpnp.physics.problem import Domain, Problem


class NonlinearModel(ABC):
    """A way of measuring that brings its own data term. `tfpnp.solve` takes one in place of an operator.

    Attributes:
        modality: The built-in one whose shipped policies `tfpnp.solve` gives it.
    """

    modality: ClassVar[str] = "nonlinear"

    @abstractmethod
    def forward(self, image: Tensor) -> Tensor:
        """What (batch, planes, height, width) images give without noise."""

    @abstractmethod
    def problem(self, measurements: Tensor, noise_std: Tensor | None, domain: Domain) -> Problem:
        """The normalised problem, on the measurements' device. Raises InputError for what this cannot have measured.

        Args:
            measurements: A batch of finite numbers, in the user's units.
            noise_std: (batch, 1, 1, 1) in those units, or None if it is not known.
            domain: Of the images.
        """

    def noise_std(self, problem: Problem) -> Tensor | None:
        """The problem's (batch, 1, 1, 1) level in the user's units, or None if no one number describes the noise."""
        return None

    def misfits(self, problem: Problem, image: Tensor) -> list[str | None]:
        """For each sample, a message if the image that was found does not explain its measurements."""
        return [None] * len(problem)
