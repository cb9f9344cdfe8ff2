"""A coarse image and smooth coil maps, fitted together to the centre of k-space (Uecker et al., MRM 2008).

The centre need not be fully sampled: what the coils have in common fills its gaps.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.transforms.algebra import conjugate_gradients, power, root_sum_of_squares
from tfpnp.transforms.fourier import blur

HARMONICS = 16  # Cosines along each axis of a map.
CORNER = 6.5  # The harmonic, across the object's grid, from which a map's coefficients are expected to fall.
DECAY = 8.0  # The power with which they fall.
NEWTON_STEPS = 12
CG_STEPS = 8
STRENGTH = 6.0  # The root mean square that the gridded image is scaled to. The first penalty is 1.
SHRINKING = 0.45  # Of the penalty, at each step.
PLAIN_STEPS = 4  # Later ones expect the image to be dark where it has been so far,
FAINTEST = 0.05  # down to this share of its typical brightness.


def fit_jointly(
    operator: NonCartesianOperator, measurements: Tensor, expected: Tensor | None = None, width: float = 1
) -> Tensor:
    """The (1, coils, side, side) products of image and maps, by the iteratively regularised Gauss-Newton method.

    Args:
        operator: Of one uniform coil, on a square grid.
        measurements: (1, coils, 1, count).
        expected: (side, side), the relative size that the image's pixels are first expected to have.
        width: Of the grid, as a multiple of the object's.
    """
    side = operator.shape[0]
    gridded = operator.grid(measurements) / operator.gain
    scale = power(gridded).sum(1).mean().sqrt().clamp_min(1e-20) / STRENGTH
    smooth = _SmoothMaps.on(side, width)
    expected = torch.ones(side, side) if expected is None else expected
    image = (expected + 0j)[None, None]
    coefficients = torch.zeros(1, measurements.shape[1], *smooth.sizes.shape, dtype=torch.complex64)
    for step in range(NEWTON_STEPS):
        maps = smooth.maps(coefficients)
        if step >= PLAIN_STEPS:
            brightness = blur(root_sum_of_squares(image * maps), 0.7).real[0].clamp_min(1e-10)
            expected = (brightness * (brightness.sum() / brightness.square().sum())).clamp(FAINTEST, 1)
        model = _Linearised(operator, smooth, image, expected * maps, penalty=SHRINKING**step)
        descent = model.adjoint(gridded / scale - operator.normal(image * maps) / operator.gain)
        if step > 0:  # With no maps yet, the penalty would only erase the image.
            descent -= model.penalty * _joined(image / expected, coefficients)
        of_image, of_maps = model.parts(conjugate_gradients(model.hessian, descent, CG_STEPS))
        image, coefficients = image + expected * of_image, coefficients + of_maps
    return scale * image * smooth.maps(coefficients)


@dataclass(frozen=True)
class _SmoothMaps:
    """Maps as sums of cosines, whose coefficients are all expected to be of one size."""

    basis: Tensor
    sizes: Tensor

    @classmethod
    def on(cls, side: int, width: float) -> "_SmoothMaps":
        harmonics = torch.arange(min(HARMONICS, side))
        cosines = torch.cos(math.pi / side * (torch.arange(side)[:, None] + 0.5) * harmonics)
        sizes = (1 + (harmonics[:, None] ** 2 + harmonics**2) / (width * CORNER) ** 2) ** (-DECAY / 2)
        return cls(cosines / cosines.norm(dim=0) + 0j, sizes)

    def maps(self, coefficients: Tensor) -> Tensor:
        return self.basis @ (self.sizes * coefficients) @ self.basis.T

    def adjoint(self, maps: Tensor) -> Tensor:
        return self.sizes * (self.basis.T @ (maps @ self.basis))


@dataclass(frozen=True)
class _Linearised:
    """The product of image and maps about one point, as a map of a vector that holds the changes of both."""

    operator: NonCartesianOperator
    smooth: _SmoothMaps
    image: Tensor
    maps: Tensor
    penalty: float

    def parts(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        pixels = self.image.numel()
        return vector[:, :pixels].view_as(self.image), vector[:, pixels:].view(1, -1, *self.smooth.sizes.shape)

    def adjoint(self, coil_images: Tensor) -> Tensor:
        maps, image = self._conjugates
        return _joined((maps * coil_images).sum(1), self.smooth.adjoint(image * coil_images))

    def hessian(self, vector: Tensor) -> Tensor:
        of_image, of_maps = self.parts(vector)
        change = self.maps * of_image + self.image * self.smooth.maps(of_maps)
        return self.adjoint(self.operator.normal(change)) / self.operator.gain.flatten() + self.penalty * vector

    @cached_property
    def _conjugates(self) -> tuple[Tensor, Tensor]:
        return self.maps.conj().resolve_conj(), self.image.conj().resolve_conj()


def _joined(of_image: Tensor, of_maps: Tensor) -> Tensor:
    return torch.cat([of_image.flatten(1), of_maps.flatten(1)], 1)
