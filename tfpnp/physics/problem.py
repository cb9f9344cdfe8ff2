"""A batch of inverse problems in normalised units."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.operators import Operator

LOWEST_NOISE = 1e-3


@dataclass(frozen=True)
class Problem:
    """y = A x + noise, divided by a scale that brings the image's peak near 1. Build one with `normalised`.

    backprojection: Aᴴ y.
    noise_std: of each of the real and imaginary parts of a measurement, (batch, 1, 1, 1).
    scale: multiply an image by this to return to the input's units, (batch, 1, 1, 1).
    real: the image is real and not negative.
    """

    operator: Operator
    measurements: Tensor
    backprojection: Tensor
    noise_std: Tensor
    scale: Tensor
    real: bool = False

    @classmethod
    def normalised(
        cls, operator: Operator, measurements: Tensor, noise_std: Tensor | float, *, real: bool = False
    ) -> "Problem":
        """The scale is the 99.5th percentile of |Aᴴ y|, which a few bright pixels do not move."""
        backprojection = operator.adjoint(measurements)
        magnitudes = backprojection.abs().flatten(1)
        brightest = magnitudes.topk(math.ceil(0.005 * magnitudes.shape[1]), sorted=False).values
        scale = torch.maximum(brightest.amin(1), 0.1 * brightest.amax(1))
        scale = torch.where(scale > 0, scale, 1).view(-1, 1, 1, 1)
        noise = torch.as_tensor(noise_std, dtype=scale.dtype, device=scale.device).view(-1, 1, 1, 1)
        gain = 1 / scale
        return cls(operator, measurements * gain, backprojection * gain, noise * gain, scale, real)

    def __len__(self) -> int:
        return len(self.scale)

    @property
    def device(self) -> torch.device:
        return self.scale.device

    @property
    def working_noise(self) -> Tensor:
        """The noise level that solvers and policies go by: no model of a scan is exact to better than LOWEST_NOISE."""
        return self.noise_std.clamp_min(LOWEST_NOISE)

    @property
    def components(self) -> int:
        """Real numbers in a pixel."""
        return 1 if self.real else 2

    @property
    def zero_filled(self) -> Tensor:
        return self.constrain(self.backprojection)

    @property
    def support(self) -> Tensor:
        """Shaped like the image: true at the pixels that the operator can see."""
        return self.operator.support(self.backprojection)

    def gradient(self, image: Tensor) -> Tensor:
        """Aᴴ (A x − y)."""
        return self.operator.normal(image) - self.backprojection

    def data_step(self, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """argmin ‖y − A x‖² + μ ‖x − centre‖². Where that takes iterations, `steps` of them run from `start`."""
        return self.operator.solve(self.backprojection, centre, mu, start=start, steps=steps)

    def constrain(self, image: Tensor) -> Tensor:
        """The nearest image that is real and not negative, if the problem says so."""
        return image.real.clamp_min(0).to(image.dtype) if self.real else image
