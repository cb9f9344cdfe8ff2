"""A coarse image and smooth coil maps, fitted together to the centre of k-space (Uecker et al., MRM 2008).

The centre need not be fully sampled: what the coils have in common fills its gaps.
"""

import math

import torch
from torch import Tensor

from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.transforms.algebra import conjugate_gradients, power, root_sum_of_squares
from tfpnp.transforms.fourier import blur

HARMONICS = 16  # Cosines along each axis of a map.
CORNER = 3.0  # The harmonic from which maps' coefficients are expected to fall,
DECAY = 6.0  # and the power with which they do.
NEWTON_STEPS = 12
CG_STEPS = 8
FIRST_PENALTY = 1.0
SHRINKING = 0.45
PLAIN_STEPS = 4
FAINTEST = 0.05
POWER = 1.0
SCALE = 1.0


def fit_jointly(operator: NonCartesianOperator, measurements: Tensor, expected: Tensor | None = None, stretch=1) -> Tensor:
    """By the iteratively regularised Gauss-Newton method. Later steps expect the image to be dark where it was so far.

    Args:
        operator: Of one uniform coil, on a square grid.
        measurements: (1, coils, 1, count).
        expected: (side, side), the relative size that the image's pixels are first expected to have.
    """
    side, coils = operator.shape[0], measurements.shape[1]
    gridded = operator.grid(measurements) / operator.gain
    scale = SCALE * power(gridded).sum(1).mean().sqrt()
    gridded = gridded / scale
    smooth = _SmoothMaps(side, stretch)
    expected = torch.ones(side, side) if expected is None else expected
    image = (expected + 0j)[None, None]
    coefficients = torch.zeros(1, coils, HARMONICS, HARMONICS, dtype=torch.complex64)

    def normal(coil_images: Tensor) -> Tensor:
        return operator.normal(coil_images) / operator.gain

    def parts(vector: Tensor) -> tuple[Tensor, Tensor]:
        return vector[:, : side**2].view_as(image), vector[:, side**2 :].view_as(coefficients)

    def joined(of_image: Tensor, of_maps: Tensor) -> Tensor:
        return torch.cat([of_image.flatten(1), of_maps.flatten(1)], 1)

    for step in range(NEWTON_STEPS):
        penalty, maps = FIRST_PENALTY * SHRINKING**step, smooth.maps(coefficients)
        if step >= PLAIN_STEPS:
            brightness = blur(root_sum_of_squares(image * maps), 0.7).real[0].clamp_min(0)
            expected = (brightness / (brightness.square().sum() / brightness.sum())).clamp(FAINTEST**(1/POWER), 1) ** POWER
        weighted = expected * maps
        conjugates = weighted.conj().resolve_conj(), image.conj().resolve_conj()

        def back(coil_images: Tensor) -> Tensor:
            return joined((conjugates[0] * coil_images).sum(1), smooth.adjoint(conjugates[1] * coil_images))

        def hessian(vector: Tensor) -> Tensor:
            of_image, of_maps = parts(vector)
            return back(normal(weighted * of_image + image * smooth.maps(of_maps))) + penalty * vector

        descent = back(gridded - normal(image * maps)) - penalty * joined(image / expected, coefficients) * (step > 0)
        of_image, of_maps = parts(conjugate_gradients(hessian, descent, CG_STEPS))
        image, coefficients = image + expected * of_image, coefficients + of_maps
    fit_jointly.maps = smooth.maps(coefficients)
    return scale * image * smooth.maps(coefficients)


class _SmoothMaps:
    """Maps as sums of cosines, with coefficients that are all expected to be of one size."""

    def __init__(self, side: int, stretch: float) -> None:
        harmonics = torch.arange(HARMONICS)
        cosines = torch.cos(math.pi / side * (torch.arange(side)[:, None] + 0.5) * harmonics)
        self.basis = cosines / cosines.norm(dim=0) + 0j
        self.sizes = (1 + (harmonics[:, None] ** 2 + harmonics**2) / (stretch * CORNER) ** 2) ** (-DECAY / 2)

    def maps(self, coefficients: Tensor) -> Tensor:
        return self.basis @ (self.sizes * coefficients) @ self.basis.T

    def adjoint(self, maps: Tensor) -> Tensor:
        return self.sizes * (self.basis.T @ (maps @ self.basis))
