"""Measurement operators."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.transforms.algebra import conjugate_gradients


class Operator(ABC):
    """A batch of linear maps A with ‖A‖ ≤ 1. Subclasses are dataclasses whose tensors have the sample axis first."""

    @abstractmethod
    def forward(self, image: Tensor) -> Tensor:
        """A x."""

    @abstractmethod
    def adjoint(self, measurements: Tensor) -> Tensor:
        """Aᴴ y."""

    def normal(self, image: Tensor) -> Tensor:
        """Aᴴ A x."""
        return self.adjoint(self.forward(image))

    def support(self, image: Tensor) -> Tensor:
        """Shaped like the image: true at the pixels that A can see."""
        return torch.ones_like(image, dtype=torch.bool)

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """argmin ‖y − A x‖² + μ ‖x − centre‖², given Aᴴ y: `steps` of conjugate gradients from `start`."""
        residual = backprojection - self.normal(start) + mu * (centre - start)
        return start + conjugate_gradients(lambda x: self.normal(x).addcmul(mu, x), residual, steps)


@dataclass(frozen=True)
class DenseOperator(Operator):
    """Complex (batch, measurements, pixels) matrices, for images of (batch, 1, 1, pixels)."""

    matrix: Tensor

    def forward(self, image: Tensor) -> Tensor:
        return image @ self.matrix.mT[:, None]

    def adjoint(self, measurements: Tensor) -> Tensor:
        return (measurements.conj() @ self.matrix[:, None]).conj().resolve_conj()
