"""The solver contract."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Generic, Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.denoisers import Denoiser, Noise
from tfpnp.errors import require
from tfpnp.physics.problem import Domain, Problem

State = TypeVar("State")


@dataclass(frozen=True)
class Parameter:
    """A quantity that may be chosen anew for each sample and iteration, in normalised units.

    Attributes:
        low: The start of its range. A range that starts above zero is explored on a logarithmic scale.
        high: The end of its range.
        default: Its value when nothing chooses one is default × noise_std^noise_power, held within the range.
        noise_power: How that value follows the noise level.
        size: How many numbers it has.
        further: Seldom worth setting by hand. Searches leave it at its default, and policies choose it only if asked.
    """

    name: str
    low: float
    high: float
    default: float
    noise_power: float = 0.0
    size: int = 1
    further: bool = False

    def default_for(self, problem: Problem) -> Tensor:
        """The (batch, size) default at the problem's noise level."""
        value = self.default * problem.working_noise.flatten(1) ** self.noise_power
        if self.name == "eta":
            value = problem.default_strength(value)
        return value.clamp(self.low, self.high).expand(-1, self.size)


class Parameters:
    """The values for one iteration, by name. Each is (batch, size, 1, 1), so that scalars multiply images."""

    def __init__(self, **values: Tensor) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Tensor:
        raise AttributeError(f"there is no parameter {name!r}")


class Solver(ABC, Generic[State]):
    """An algorithm as pure, batched, differentiable functions of a state.

    The state is a dataclass of tensors with the sample axis first. Nothing here may wait for the device.

    Attributes:
        name: Recorded in policies. A subclass that sets none is named after itself.
        parameters: What a controller may choose.
        searched: The parameters that baselines tune, if not all but the further ones.
        observed: Attributes of the state, shaped like the image, that a policy sees beside the image.
        observed_values: Attributes of the state that hold a few positive numbers, and how many. A policy sees them too.
        option_names: Attributes that change the iteration but stay fixed during it. A policy stores their values.
        iterations: How many run when nothing decides to stop.
        denoiser_calls: In one iteration.
        cg_steps: Of each data step that has no closed form.
        needs_least_squares: It uses the operator itself, so it cannot take another data term.
        needs_conditions: Values that a modality's conditions must have, such as one coil. Mixes are narrowed to them.
    """

    name: str
    parameters: tuple[Parameter, ...] = ()
    searched: tuple[str, ...] | None = None
    observed: tuple[str, ...] = ()
    observed_values: tuple[tuple[str, int], ...] = ()
    option_names: tuple[str, ...] = ("cg_steps",)
    iterations = 30
    denoiser_calls = 1
    cg_steps = 6
    needs_least_squares = False
    needs_conditions: Mapping[str, Any] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__)

    def __init__(self, denoiser: Denoiser, **options: Any) -> None:
        self.denoiser = denoiser
        self._set(options)

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.option_names}

    def changed(self, *, denoiser: Denoiser | None = None, **options: Any) -> Self:
        """A copy with another denoiser or other options. The library never changes a solver in place."""
        solver = copy.copy(self)
        solver.denoiser = denoiser or self.denoiser
        solver._set(options)
        return solver

    def _set(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            known = name in self.option_names
            require(known, f"solver {self.name} has no option {name!r}; it has: {', '.join(self.option_names)}")
            setattr(self, name, value)

    def check(self, problem: Problem) -> None:
        """Raise InputError, with the reason, if this solver cannot take the problem."""
        suits = problem.least_squares or not self.needs_least_squares
        require(suits, f"solver {self.name} needs a least-squares data term, but got {type(problem).__name__}")

    @abstractmethod
    def start(self, problem: Problem) -> State:
        """The state before the first iteration."""

    @abstractmethod
    def step(self, problem: Problem, state: State, parameters: Parameters) -> State:
        """The state after one more iteration. The given one must not be changed."""

    @abstractmethod
    def image(self, state: State) -> Tensor:
        """The state's result: complex (batch, planes, height, width) in normalised units."""

    def done(self, state: State) -> Tensor | None:
        """(batch,): the samples that have met a stopping rule of the algorithm's own, if it has one."""
        return None

    def denoise(self, problem: Problem, image: Tensor, noise: Tensor | Noise, flip: Tensor | None = None) -> Tensor:
        """The denoiser's output within the problem's constraints.

        Args:
            noise: A tensor is its standard deviation.
            flip: Each sample's count of iterations, to show the denoiser the image another way up at each.
        """
        noise = noise if isinstance(noise, Noise) else Noise(noise)
        return denoise_within(problem, self.denoiser, image, noise, flip)

    def complete(self, problem: Problem, chosen: Mapping[str, Tensor]) -> Parameters:
        """Parameters from the (batch, size) values that a controller chose, and defaults for the rest."""
        names = [parameter.name for parameter in self.parameters]
        for name in chosen:
            require(name in names, f"solver {self.name} has no parameter {name!r}; it has: {', '.join(names)}")
        values = {p.name: chosen[p.name] if p.name in chosen else p.default_for(problem) for p in self.parameters}
        return Parameters(**{name: value[..., None, None] for name, value in values.items()})


def denoise_within(problem: Problem, denoiser: Denoiser, image: Tensor, noise: Noise, flip: Tensor | None) -> Tensor:
    """`Solver.denoise` for any denoiser. An image that may be signed is lifted if the denoiser needs that."""
    image = _flipped(image, flip)
    if problem.domain is Domain.real and denoiser.expects_positive:
        floor = _floor(image.real.detach(), noise.white().detach())
        denoised = denoiser(image - floor, noise) + floor
    else:
        denoised = denoiser(image, noise)
    return _flipped(problem.constrain(denoised), flip)


def _floor(image: Tensor, noise_std: Tensor) -> Tensor:
    """Each plane's lowest value; or zero where the noise explains it, since a network gains from knowing black.

    Noise explains pixels down to 4.5 deviations under zero, and means of 4 × 4 pixels down to one. The floor moves
    from zero to the lowest value within one deviation more, so that a solver's iteration stays continuous.
    """
    lowest = image.amin((2, 3), keepdim=True)
    lowest_mean = F.avg_pool2d(image, 4, ceil_mode=True).amin((2, 3), keepdim=True)
    unexplained = -(lowest + 4.5 * noise_std).minimum(lowest_mean + noise_std) / (noise_std + 1e-12)
    return lowest.clamp_min(0) + lowest.clamp_max(0) * unexplained.clamp(0, 1)


def _flipped(image: Tensor, count: Tensor | None) -> Tensor:
    """In turn nothing, both axes, the rows and the columns. Without rotations, each subband keeps its noise."""
    if count is None:
        return image
    image = torch.where((count + 1) % 4 >= 2, image.flip(2), image)
    return torch.where(count % 2 == 1, image.flip(3), image)
