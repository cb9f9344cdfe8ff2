"""The operator contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from tfpnp.transforms.algebra import conjugate_gradients, dot
from tfpnp.transforms.probes import random_normal, random_uniform

POWER_ITERATIONS = 20
ESTIMATE_STEPS = 4


class Operator(ABC):
    """A batch of linear maps A of any norm, from images (batch, planes, height, width) to measurements (batch, ...).

    Only `forward` and `adjoint` are needed. They get real images if the adjoint returns real ones, and need not be
    differentiable. The other methods can be replaced where a closed form is known.

    Attributes:
        per_sample: For a dataclass, the fields that have the sample axis first; the batch shares all others. Such an
            operator is split, joined and moved between devices with its batch. One that does not declare this gives
            the same results, but is always run where it is and on the batch that it came with.
        normalised: It has ‖A‖ ≤ 1, takes complex64 images and declares `per_sample`, so solvers use it as it is.
        modality: The built-in one whose shipped policies `tfpnp.solve` gives it.
    """

    per_sample: ClassVar[tuple[str, ...] | None] = None
    normalised: ClassVar[bool] = False
    modality: ClassVar[str] = "general"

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
        """Shaped like the image: false where the image is known to be empty."""
        return torch.ones_like(image, dtype=torch.bool)

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """argmin ‖y − A x‖² + μ ‖x − centre‖², given Aᴴ y: `steps` of conjugate gradients from `start`."""
        residual = backprojection - self.normal(start) + mu * (centre - start)
        return start + conjugate_gradients(lambda x: self.normal(x).addcmul(mu, x), residual, steps)

    def first_estimate(self, measurements: Tensor, backprojection: Tensor) -> Tensor:
        """Where solvers start, at about the image's scale: a few steps of conjugate gradients on ‖y − A x‖²."""
        return conjugate_gradients(self.normal, backprojection, ESTIMATE_STEPS)

    def norm(self, image: Tensor) -> Tensor:
        """(batch, 1, 1, 1): ‖A‖ on images of this shape and type, by power iteration."""
        # Most instruments pass a constant best, so starting with one saves iterations.
        vector = 1 + probe_like(image)
        for _ in range(POWER_ITERATIONS):
            vector = self.normal(vector / _length(vector).clamp_min(1e-30))
        return _length(vector).sqrt()

    def spare(self, image: Tensor, share: float, seeds: Tensor) -> Tensor:
        """Boolean, broadcastable to the measurements: a random share of them to hold out, for (batch,) seeds.

        They should be as hard to predict as what was not measured, so whole lines or views where those are sampled.
        """
        measured = reached(self, image)
        return measured & (random_uniform(measured.shape[1:], seeds) < share)

    def without(self, mask: Tensor) -> "Operator":
        """This normalised operator, with the measurements at which the mask is true left out."""
        return _Masked(self, ~mask)


@dataclass(frozen=True)
class _Masked(Operator):
    operator: Operator
    kept: Tensor

    per_sample = ("operator", "kept")
    normalised = True

    def forward(self, image: Tensor) -> Tensor:
        return self.kept * self.operator.forward(image)

    def adjoint(self, measurements: Tensor) -> Tensor:
        return self.operator.adjoint(self.kept * measurements)

    def support(self, image: Tensor) -> Tensor:
        return self.operator.support(image)


def derived(method: Callable[[Any], Any]) -> Any:
    """A cached property of an operator that torch.compile can trace: inside a graph it is computed afresh."""
    name = f"_cached{method.__name__}"

    def value(operator: Operator) -> Any:
        if torch.compiler.is_compiling():
            return method(operator)
        if name not in vars(operator):
            vars(operator)[name] = method(operator)
        return vars(operator)[name]

    return property(value)


def probe_like(values: Tensor, seed: int = 0) -> Tensor:
    """Standard normal noise of this shape and type. It is the same for each sample, and on any device."""
    counters = torch.tensor([2 * seed, 2 * seed + 1], device=values.device)
    real, imaginary = random_normal(values.shape[1:], counters)
    probe = torch.complex(real, imaginary) if values.is_complex() else real
    return probe.to(values.dtype).expand(values.shape).contiguous()


def reached(operator: Operator, image: Tensor) -> Tensor:
    """Shaped like the measurements: false at those that are zero for any image, such as the gaps of a mask."""
    return operator.forward(probe_like(image)) != 0


class LinearMap(torch.autograd.Function):
    """The gradient through a linear map is its adjoint, so the map keeps nothing for it and need not be torch's."""

    @staticmethod
    def forward(
        context: Any, values: Tensor, apply: Callable[[Tensor], Tensor], adjoint: Callable[[Tensor], Tensor]
    ) -> Tensor:
        context.maps = (adjoint, apply)
        return apply(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return LinearMap.apply(gradient, *context.maps), None, None


def _length(image: Tensor) -> Tensor:
    """Squares of very small or large values would leave the range of float32."""
    peak = image.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-30)
    return peak * dot(image / peak, image / peak).sqrt()
