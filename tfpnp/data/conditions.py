"""The conditions under which an image is measured, and random mixes of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from tfpnp.errors import require

# A value for each name, such as {"kernel": "motion", "width": 1.7, "noise": 0.01}.
Conditions = Mapping[str, Any]


@dataclass(frozen=True)
class Uniform:
    """A number drawn evenly from a range."""

    low: float
    high: float

    def __post_init__(self) -> None:
        sound = -math.inf < self.low <= self.high < math.inf
        require(sound, f"a range must be [lowest, highest], but is [{self.low}, {self.high}]")

    def at(self, quantile: float) -> Any:
        return self.low + (self.high - self.low) * quantile

    def narrowed(self, values: Sequence[Any]) -> "Uniform | list[Any]":
        """The range that a user's [lowest, highest], or single value, stands for."""
        numbers = len(values) in (1, 2) and all(isinstance(value, int | float) for value in values)
        require(numbers, f"a range must be a number or [lowest, highest], but is {values}")
        return type(self)(values[0], values[-1])


class LogUniform(Uniform):
    """A number whose logarithm is drawn evenly."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.low > 0 or self.low == self.high, f"this range must start above 0, but starts at {self.low}")

    def at(self, quantile: float) -> float:
        return self.low if self.low == self.high else self.low * (self.high / self.low) ** quantile


@dataclass(frozen=True)
class Chance:
    """True with a probability."""

    probability: float

    def at(self, quantile: float) -> bool:
        return quantile < self.probability

    def narrowed(self, values: Sequence[Any]) -> "Chance":
        return Chance(float(np.mean(values)))


# A list stands for an even choice among its values.
Distribution = Uniform | Chance | Sequence[Any]


class Mix:
    """Independent distributions of conditions, by name."""

    def __init__(self, distributions: Mapping[str, Distribution]) -> None:
        self.distributions = dict(distributions)
        self.choices = {name: d for name, d in distributions.items() if isinstance(d, Sequence)}
        self._ranges = {name: d for name, d in distributions.items() if not isinstance(d, Sequence)}
        self._kinds = list(product(*self.choices.values()))

    def narrowed(self, overrides: Mapping[str, Any]) -> "Mix":
        """With other values for some conditions: one value, a list of choices, or [lowest, highest] for a range."""
        distributions = dict(self.distributions)
        for name, given in overrides.items():
            require(name in distributions, f"unknown condition {name!r}; choose from: {', '.join(distributions)}")
            values = list(given) if isinstance(given, list | tuple) else [given]
            require(values, f"the condition {name} is given no values")
            distributions[name] = values if name in self.choices else self._ranges[name].narrowed(values)
        return Mix(distributions)

    def random(self, rng: Generator) -> Conditions:
        return self._at(int(rng.integers(len(self._kinds))), rng.random(len(self._ranges)))

    def spread(self, count: int, rng: Generator) -> list[Conditions]:
        """Conditions that cover the mix more evenly than random draws, so that few cases stand for it well."""
        kinds, axes = len(self._kinds), len(self._ranges)
        starts = (
            rng.random(axes) + np.array([rng.permutation(kinds) for _ in range(axes)]).reshape(axes, kinds).T / kinds
        )
        steps = _even_steps(axes)
        return [self._at(i % kinds, (starts[i % kinds] + i // kinds * steps) % 1) for i in range(count)]

    def band(self, name: str, value: Any, bands: int) -> int:
        """In which of some equally likely parts of its range a condition's value lies."""
        distribution = self._ranges[name]
        return sum(value > distribution.at(edge / bands) for edge in range(1, bands))

    def _at(self, kind: int, quantiles: np.ndarray) -> Conditions:
        values = dict(zip(self.choices, self._kinds[kind], strict=True))
        for (name, distribution), quantile in zip(self._ranges.items(), quantiles.tolist(), strict=True):
            values[name] = distribution.at(quantile)
        return {name: values[name] for name in self.distributions}


def describe(conditions: Conditions) -> str:
    """For a caption."""
    return ", ".join(
        f"{name} {f'{value:.3g}' if isinstance(value, float) else value}" for name, value in conditions.items()
    )


def _even_steps(axes: int) -> np.ndarray:
    """Of Roberts' low-discrepancy sequence: powers of the root of x^(axes + 1) = x + 1."""
    root = 1.0
    for _ in range(60):
        root = (1 + root) ** (1 / (axes + 1))
    return root ** -np.arange(1.0, axes + 1)
