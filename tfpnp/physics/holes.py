"""Missing pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.operators import Operator


@dataclass(frozen=True)
class Holes(Operator):
    """Keeps the pixels at which a (batch, 1, height, width) mask is 1, and zeroes those at which it is 0."""

    mask: Tensor

    per_sample = ("mask",)

    def forward(self, image: Tensor) -> Tensor:
        return self.mask * image

    def adjoint(self, measurements: Tensor) -> Tensor:
        return self.mask * measurements

    def norm(self, image: Tensor) -> Tensor:
        return torch.ones(len(image), 1, 1, 1, device=image.device)

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        return (backprojection + mu * centre) / (self.mask + mu)
