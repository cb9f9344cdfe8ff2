"""The solver contract."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar, Generic, TypeVar

from torch import Tensor

from tfpnp.denoisers import Denoiser, Noise
from tfpnp.errors import require
from tfpnp.physics.problem import Problem

State = TypeVar("State")

LOWEST_NOISE = 1e-3  # Of the problem's scale. Below it, defaults and features no longer follow the noise level.


@dataclass(frozen=True)
class Parameter:
    """A quantity that may be chosen anew for each sample and iteration, in normalised units.

    default, noise_power: the default is default × noise_std^noise_power, held within [low, high].
    size: how many numbers it has.
    further: an addition to the textbook algorithm, which its default leaves unchanged. Baselines do not tune it.

    A range that starts above zero is explored on a logarithmic scale.
    """

    name: str
    low: float
    high: float
    default: float
    noise_power: float = 0.0
    size: int = 1
    further: bool = False

    def default_for(self, problem: Problem) -> Tensor:
        """(batch, size)."""
        value = self.default * problem.noise_std.flatten(1).clamp_min(LOWEST_NOISE) ** self.noise_power
        return value.clamp(self.low, self.high).expand(-1, self.size)


class Parameters(SimpleNamespace):
    """The values for one iteration, by name. Each is (batch, size, 1, 1), so that scalars multiply images."""


class Solver(ABC, Generic[State]):
    """An algorithm as pure, batched, differentiable functions of a state.

    The state is a dataclass of tensors with the sample axis first. Nothing here may wait for the device.

    name: recorded in policies.
    parameters: what a controller may choose.
    observed: attributes of the state, shaped like the image, that a policy sees beside the image.
    iterations: how many run when nothing decides to stop.
    denoiser_calls: in one iteration.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    observed: ClassVar[tuple[str, ...]] = ()
    iterations: ClassVar[int] = 30
    denoiser_calls: ClassVar[int] = 1

    def __init__(self, denoiser: Denoiser, *, cg_steps: int = 6) -> None:
        self.denoiser, self.cg_steps = denoiser, cg_steps

    @abstractmethod
    def start(self, problem: Problem) -> State: ...

    @abstractmethod
    def step(self, problem: Problem, state: State, parameters: Parameters) -> State: ...

    @abstractmethod
    def image(self, state: State) -> Tensor: ...

    def denoise(self, problem: Problem, image: Tensor, noise_std: Tensor) -> Tensor:
        """The denoiser's output, within the problem's constraints."""
        return problem.constrain(self.denoiser(image, Noise(noise_std)))

    def complete(self, problem: Problem, chosen: Mapping[str, Tensor]) -> Parameters:
        """Parameters from the (batch, size) values that a controller chose, and defaults for the rest."""
        names = [parameter.name for parameter in self.parameters]
        for name in chosen:
            require(name in names, f"solver {self.name} has no parameter {name!r}; it has: {', '.join(names)}")
        values = {p.name: chosen[p.name] if p.name in chosen else p.default_for(problem) for p in self.parameters}
        return Parameters(**{name: value[..., None, None] for name, value in values.items()})
