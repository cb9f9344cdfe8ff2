"""Isotropic total variation, with periodic boundaries."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.transforms.algebra import power


def gradient(image: Tensor) -> Tensor:
    """Forward differences, with the direction as a new last axis."""
    return torch.stack([image.roll(-1, axis) - image for axis in (-2, -1)], -1)


def gradient_adjoint(field: Tensor) -> Tensor:
    down, across = field.unbind(-1)
    return down.roll(1, -2) - down + across.roll(1, -1) - across


def tv_prox(image: Tensor, weight: Tensor, dual: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Approach argmin ½ ‖x − image‖² + weight Σ|∇x| by projected gradient steps on its dual (Chambolle 2004).

    Returns x and the dual field, which has lengths of at most 1 and can start the next call.
    """
    for _ in range(steps):
        dual = dual + gradient(image / weight - gradient_adjoint(dual)) * 0.24
        dual = dual * power(dual).sum(-1, keepdim=True).clamp_min(1).rsqrt()
    return image - weight * gradient_adjoint(dual), dual


@dataclass(frozen=True)
class TotalVariation(Denoiser):
    """The TV proximal map, with a weight of `strength` deviations of the white-equivalent noise."""

    strength: float = 1.0
    steps: int = 20

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        weight = (self.strength * noise.white()).clamp_min(1e-8)
        return tv_prox(image, weight, image.new_zeros(*image.shape, 2), self.steps)[0]
