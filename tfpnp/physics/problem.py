"""A batch of inverse problems in normalised units."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.physics.adapters import as_operator, normalise
from tfpnp.physics.operators import Operator
from tfpnp.transforms.algebra import for_each_sample, to_single

LOWEST_NOISE = 1e-3


class Domain(StrEnum):
    """The values that an image can take. `positive` includes zero, and `unit` is [0, 1] in the user's units."""

    complex = "complex"
    real = "real"
    positive = "positive"
    unit = "unit"

    @classmethod
    def named(cls, name: str) -> "Domain":
        require(name in list(cls), f"unknown domain {name!r}; choose from: {', '.join(cls)}")
        return cls(name)


@dataclass(frozen=True)
class Problem:
    """The data term ½ ‖y − A x‖², scaled so that ‖A‖ ≤ 1 and the image's peak is near 1. Build one with `normalised`.

    For another data term, override `gradient`, `data_step` and `curvature`, and set `least_squares` to False.

    Attributes:
        backprojection: Aᴴ y, or the first estimate of measurements that are not linear.
        noise_std: Of a measurement, or of each of its real and imaginary parts: (batch, 1, 1, 1).
        scale: Multiply an image by this to return to the input's units: (batch, 1, 1, 1).
        estimate: The operator's first estimate, unless that is Aᴴ y.
    """

    operator: Operator
    measurements: Tensor
    backprojection: Tensor
    noise_std: Tensor
    scale: Tensor
    domain: Domain = Domain.complex
    estimate: Tensor | None = None

    least_squares: ClassVar[bool] = True

    @classmethod
    def normalised(
        cls,
        operator: Any,
        measurements: Tensor,
        noise_std: Tensor | float,
        *,
        real: bool = False,
        domain: str | None = None,
        like: Tensor | None = None,
    ) -> Self:
        """The problem for an operator of any norm, and measurements in any units.

        The scale is the 99.5th percentile of the first estimate, which a few bright pixels do not move.

        Args:
            operator: An `Operator`, a pair (forward, adjoint) of functions, or a linear DeepInverse physics.
            measurements: A batch, in any units.
            noise_std: In those units: one number, or one for each sample.
            real: Short for `domain="positive"`.
            domain: A `Domain`; by default complex.
            like: Images of the shape and type that the adjoint returns, if some are at hand.
        """
        domain = Domain.named(domain or ("positive" if real else "complex"))
        operator, gain = normalise(as_operator(operator), measurements, real=domain is not Domain.complex, like=like)
        measurements = to_single(measurements * for_each_sample(gain, measurements))
        noise = gain * torch.as_tensor(noise_std, dtype=gain.dtype, device=gain.device).reshape(-1, 1, 1, 1)
        backprojection = operator.adjoint(measurements)
        estimate = operator.first_estimate(measurements, backprojection)
        scale = robust_peak(estimate)
        shrink = 1 / scale
        return cls(
            operator=operator,
            measurements=measurements * for_each_sample(shrink, measurements),
            backprojection=backprojection * shrink,
            noise_std=noise * shrink,
            scale=scale,
            domain=domain,
            estimate=None if estimate is backprojection else estimate * shrink,
        )

    def __len__(self) -> int:
        return len(self.scale)

    @property
    def device(self) -> torch.device:
        return self.scale.device

    @property
    def real(self) -> bool:
        """Whether the image has no imaginary part."""
        return self.domain is not Domain.complex

    @property
    def components(self) -> int:
        """Real numbers in a pixel."""
        return 1 if self.real else 2

    @property
    def working_noise(self) -> Tensor:
        """The noise level that solvers and policies go by: no model is exact to better than LOWEST_NOISE."""
        return self.noise_std.clamp_min(LOWEST_NOISE)

    @property
    def zero_filled(self) -> Tensor:
        """Where solvers start: the first estimate, within the domain. For MRI it is the zero-filled image."""
        return self.constrain(self.backprojection if self.estimate is None else self.estimate)

    @property
    def support(self) -> Tensor:
        """Shaped like the image: false where it is known to be empty."""
        return self.operator.support(self.backprojection)

    def residual(self, image: Tensor) -> Tensor:
        """y − A x. Another data term may give its own: what is unexplained, in the form that the adjoint takes."""
        require(self.least_squares, f"a policy cannot observe the residual of {type(self).__name__}")
        return self.measurements - self.operator.forward(image)

    def gradient(self, image: Tensor) -> Tensor:
        """Of the data term: Aᴴ (A x − y)."""
        return self.operator.normal(image) - self.backprojection

    def curvature(self, direction: Tensor) -> Tensor:
        """The data term's Hessian applied to an image: Aᴴ A v."""
        return self.operator.normal(direction)

    def data_step(self, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """argmin ‖y − A x‖² + μ ‖x − centre‖². Where that takes iterations, `steps` of them run from `start`."""
        return self.operator.solve(self.backprojection, centre, mu, start=start, steps=steps)

    def default_strength(self, usual: Tensor) -> Tensor:
        """(batch, 1): the deviation that a denoiser is told where nothing chooses one, given the solver's default."""
        return usual

    def restored(self, image: Tensor) -> Tensor:
        """A solver's image in the user's units. It is real unless the domain is complex."""
        return (image.real if self.real else image) * self.scale

    def constrain(self, image: Tensor) -> Tensor:
        """The nearest image in the domain."""
        if self.domain is Domain.complex:
            return image
        values = image.real
        if self.domain is not Domain.real:
            values = values.clamp_min(0)
        if self.domain is Domain.unit:
            values = values.minimum(1 / self.scale)
        return values.to(image.dtype)


def robust_peak(image: Tensor) -> Tensor:
    """(batch, 1, 1, 1): the 99.5th percentile of the magnitudes, or 1 for an empty image."""
    magnitudes = image.abs().flatten(1)
    brightest = magnitudes.topk(math.ceil(0.005 * magnitudes.shape[1]), sorted=False).values
    peak = torch.maximum(brightest.amin(1), 0.1 * brightest.amax(1))
    return torch.where(peak > 0, peak, 1).view(-1, 1, 1, 1)
