"""From users' operators to the form that solvers need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.errors import InputError, require
from tfpnp.physics.operators import LinearMap, Operator
from tfpnp.transforms.algebra import for_each_sample, to_single


class FunctionPair(Operator):
    """An operator from two functions of torch batches."""

    def __init__(self, forward: Callable[[Tensor], Tensor], adjoint: Callable[[Tensor], Tensor]) -> None:
        self._forward = forward
        self._adjoint = adjoint

    def forward(self, image: Tensor) -> Tensor:
        return self._forward(image.clone())  # The function may work in place.

    def adjoint(self, measurements: Tensor) -> Tensor:
        return self._adjoint(measurements.clone())


def as_operator(operator: Any) -> Operator:
    """An `Operator` from itself, from a pair (forward, adjoint), or from a linear DeepInverse physics."""
    if isinstance(operator, Operator):
        return operator
    if isinstance(operator, tuple | list) and len(operator) == 2 and all(map(callable, operator)):
        return FunctionPair(*operator)
    if hasattr(operator, "A") and hasattr(operator, "A_adjoint"):
        return FunctionPair(operator.A, operator.A_adjoint)
    raise InputError(
        "operator must be an Operator, a pair (forward, adjoint) of functions or a linear DeepInverse physics, "
        f"but is a {type(operator).__name__}"
    )


def normalise(
    operator: Operator, measurements: Tensor, *, real: bool, like: Tensor | None = None
) -> tuple[Operator, Tensor]:
    """The operator with a norm of 1, and the (batch, 1, 1, 1) factors that it was multiplied by.

    `like` is a batch of its images, which saves applying the adjoint for their shape and type.
    """
    count = len(measurements)
    if operator.per_sample is not None:
        operator = batches.expand(operator, count)
    if operator.normalised:
        return operator, torch.ones(count, 1, 1, 1, device=measurements.device)
    image = operator.adjoint(measurements) if like is None else like
    require(real or image.is_complex(), "the image cannot be complex, since the adjoint returns real values")
    norm = operator.norm(image).float().expand(count, 1, 1, 1)
    gain = 1 / torch.where(norm > 0, norm, 1)
    scaled = Scaled(operator, gain, image.dtype, measurements.dtype, real)
    if operator.per_sample is None:
        return Separate(batches.Objects(_Row(scaled, row) for row in range(count))), gain
    return scaled, gain


@dataclass(frozen=True)
class Scaled(Operator):
    """gain × an operator, between solvers' complex64 images and the types that the operator works in."""

    operator: Operator
    gain: Tensor
    image_dtype: torch.dtype
    measurement_dtype: torch.dtype
    real: bool

    per_sample = ("operator", "gain")
    normalised = True

    def forward(self, image: Tensor) -> Tensor:
        return LinearMap.apply(image, self._forward, self._adjoint)

    def adjoint(self, measurements: Tensor) -> Tensor:
        return LinearMap.apply(measurements, self._adjoint, self._forward)

    def normal(self, image: Tensor) -> Tensor:
        return LinearMap.apply(image, self._normal, self._normal)

    def support(self, image: Tensor) -> Tensor:
        return self.operator.support(self._inward(image))

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        restricted = self.real and self.image_dtype.is_complex  # A closed form over complex images does not hold then.
        if restricted or type(self.operator).solve is Operator.solve:
            return super().solve(backprojection, centre, mu, start=start, steps=steps)
        solution = self.operator.solve(
            self._inward(backprojection) / self.gain**2,
            self._inward(centre),
            mu / self.gain**2,
            start=self._inward(start),
            steps=steps,
        )
        return self._outward(solution)

    def first_estimate(self, measurements: Tensor, backprojection: Tensor) -> Tensor:
        if type(self.operator).first_estimate is Operator.first_estimate:
            return super().first_estimate(measurements, backprojection)
        unscaled = measurements.to(self.measurement_dtype) / for_each_sample(self.gain, measurements)
        return self._outward(self.operator.first_estimate(unscaled, self._inward(backprojection) / self.gain**2))

    def spare(self, image: Tensor, share: float, seeds: Tensor) -> Tensor:
        return self.operator.spare(self._inward(image), share, seeds)

    def _forward(self, image: Tensor) -> Tensor:
        measurements = self.operator.forward(self._inward(image))
        return to_single(for_each_sample(self.gain, measurements) * measurements)

    def _adjoint(self, measurements: Tensor) -> Tensor:
        return self._outward(self.gain * self.operator.adjoint(measurements.to(self.measurement_dtype)))

    def _normal(self, image: Tensor) -> Tensor:
        return self._outward(self.gain * self.operator.normal(self.gain * self._inward(image)))

    def _inward(self, image: Tensor) -> Tensor:
        return (image.real if self.real else image).to(self.image_dtype).contiguous()

    def _outward(self, image: Tensor) -> Tensor:
        return (image.real if self.real else image).to(torch.complex64)


class _Row(NamedTuple):
    operator: Scaled
    position: int


@dataclass(frozen=True)
class Separate(Operator):
    """Samples of operators that cannot be split or joined. Each operator runs on a batch of its first size.

    The places of samples that have left are filled with a copy of another, whose result is dropped.
    """

    rows: batches.Objects

    per_sample = ("rows",)
    normalised = True

    def forward(self, image: Tensor) -> Tensor:
        return self._apply(Scaled.forward, image)

    def adjoint(self, measurements: Tensor) -> Tensor:
        return self._apply(Scaled.adjoint, measurements)

    def normal(self, image: Tensor) -> Tensor:
        return self._apply(Scaled.normal, image)

    def support(self, image: Tensor) -> Tensor:
        return self._apply(Scaled.support, image)

    def first_estimate(self, measurements: Tensor, backprojection: Tensor) -> Tensor:
        return self._apply(Scaled.first_estimate, measurements, backprojection)

    def spare(self, image: Tensor, share: float, seeds: Tensor) -> Tensor:
        return self._apply(lambda operator, image, seeds: operator.spare(image, share, seeds), image, seeds)

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        def solve(operator: Scaled, backprojection: Tensor, centre: Tensor, mu: Tensor, start: Tensor) -> Tensor:
            return operator.solve(backprojection, centre, mu, start=start, steps=steps)

        return self._apply(solve, backprojection, centre, mu.expand(len(centre), -1, -1, -1), start)

    def _apply(self, method: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        results = []
        for operator, samples in self._runs():
            filler = next(iter(samples.values()))
            sources = [samples.get(position, filler) for position in range(len(operator.gain))]
            whole = method(operator, *(values[sources].to(operator.gain.device) for values in inputs))
            results.append(whole[list(samples)].to(inputs[0].device))
        return torch.cat(results)

    def _runs(self) -> list[tuple[Scaled, dict[int, int]]]:
        """Neighbouring samples that one call serves: its operator, and the sample at each of its positions."""
        runs: list[tuple[Scaled, dict[int, int]]] = []
        for sample, (operator, position) in enumerate(self.rows):
            if not runs or runs[-1][0] is not operator or position in runs[-1][1]:
                runs.append((operator, {}))
            runs[-1][1][position] = sample
        return runs
