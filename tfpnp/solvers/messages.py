"""The messages of D-GEC, and the contract of a scheme that passes them between its two stages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import Tensor

from tfpnp.physics.operators import LinearMap
from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters
from tfpnp.transforms.algebra import conjugate_gradients
from tfpnp.transforms.probes import random_signs
from tfpnp.transforms.subbands import Subbands

if TYPE_CHECKING:
    from tfpnp.solvers.dgec import Dgec

LEAST, MOST = 1e-4, 0.99  # Of a divergence, so that messages and their variances stay finite.
TINY_VARIANCE = 1e-12


@dataclass(frozen=True)
class Message:
    """Coefficients, and the variance E|error|² that is claimed for them in each subband."""

    mean: Tensor
    variance: Tensor


@dataclass(frozen=True)
class Stage:
    """What a stage was given, the coefficients that it made of that, and its divergence in each subband."""

    given: Message
    estimate: Tensor
    divergence: Tensor

    def extrinsic(self, basis: Subbands) -> Message:
        """What the stage has added: (c − d r) / (1 − d), with variance v d / (1 − d)."""
        given = self.given
        mean = given.mean + (self.estimate - given.mean) * basis.spread(1 / (1 - self.divergence))
        return Message(mean, given.variance * self.divergence / (1 - self.divergence) + TINY_VARIANCE)


@dataclass(frozen=True)
class Stages:
    """Those of one iteration."""

    linear: Stage
    denoising: Stage


@dataclass(frozen=True)
class GecState:
    """What every scheme keeps. Stored policies record the names of the attributes that they observe.

    Attributes:
        to_linear: The next message to the linear stage.
        noise: The deviations that the denoiser was told.
        slope: The denoiser's divergences, as they entered that message.
        support: 1 at the coefficients that the operator can see.
        removed: The denoiser's input less its output.
        change: Of the image in the last iteration.
    """

    to_linear: Message
    noise: Tensor
    slope: Tensor
    support: Tensor
    image: Tensor
    removed: Tensor
    change: Tensor
    count: Tensor

    @property
    def claimed(self) -> Tensor:
        """The deviations of the message to the linear stage."""
        return self.to_linear.variance.sqrt()


State = TypeVar("State", bound=GecState)


@dataclass(frozen=True)
class Scheme(ABC, Generic[State]):
    """How each stage's result becomes the other's message. With the plain extrinsic messages, the iteration diverges.

    Attributes:
        solver: Whose options it follows.
    """

    solver: "Dgec"

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]:
        """As `Solver.parameters`."""

    @property
    @abstractmethod
    def observed_values(self) -> tuple[tuple[str, int], ...]:
        """What a policy sees beside the values of `GecState`."""

    @abstractmethod
    def start(self, problem: Problem, common: GecState) -> State:
        """The first state, with what the scheme adds."""

    @abstractmethod
    def to_linear(self, state: State, parameters: Parameters) -> Message:
        """What the linear stage is given."""

    @abstractmethod
    def linear_divergence(self, problem: Problem, state: State, weights: Tensor) -> Tensor:
        """In each subband, of the linear stage whose weights σ²/v these are."""

    @abstractmethod
    def to_denoiser(self, state: State, parameters: Parameters, linear: Stage) -> Message:
        """What the denoiser is given."""

    @abstractmethod
    def usual_odds(self, snr: Tensor) -> Tensor:
        """A guess at the odds d / (1 − d) of a network's divergences, from each subband's signal-to-noise ratio."""

    @abstractmethod
    def feed_back(self, problem: Problem, before: State, after: State, parameters: Parameters, stages: Stages) -> State:
        """The state `after` an iteration, with its message to the linear stage and what the scheme adds."""

    def done(self, state: State) -> Tensor | None:
        """As `Solver.done`."""
        return None


def first_probe(problem: Problem, support: Tensor) -> Tensor:
    """Coefficients of modulus 1 on the support, with which the operator is examined at the start."""
    return random_signs(support.shape[1:], -torch.ones_like(problem.scale), real=problem.real) * support


def gram(problem: Problem, basis: Subbands, coefficients: Tensor) -> Tensor:
    """Bᴴ B c."""

    def apply(values: Tensor) -> Tensor:
        return basis.analyse(problem.operator.normal(basis.synthesise(values)))

    return LinearMap.apply(coefficients, apply, apply)


def linear_solve(problem: Problem, basis: Subbands, weights: Tensor, residual: Tensor, steps: int) -> Tensor:
    """Approach (Bᴴ B + W)⁻¹ residual, for one weight in each subband."""
    spread = basis.spread(weights)
    return conjugate_gradients(lambda c: gram(problem, basis, c) + spread * c, residual, steps)
