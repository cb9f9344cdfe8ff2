"""Parameters and steps that several solvers have in common."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Solver

MU = Parameter("mu", 1e-3, 30.0, default=3.0, noise_power=0.75)
STEP = Parameter("step", 0.1, 2.0, default=1.0)


def strength(default: float, noise_power: float) -> Parameter:
    """η, the standard deviation that the denoiser is told."""
    return Parameter("eta", 2e-3, 0.5, default=default, noise_power=noise_power)


@dataclass(frozen=True)
class Iterate:
    """The state of a method with one image: that image, the one before it, where the next step starts, and a count."""

    image: Tensor
    previous: Tensor
    ahead: Tensor
    count: Tensor

    @property
    def change(self) -> Tensor:
        return self.image - self.previous

    @property
    def lead(self) -> Tensor:
        return self.ahead - self.image

    def moved(self, image: Tensor, ahead: Tensor) -> "Iterate":
        return Iterate(image, self.image, ahead, self.count + 1)

    def accelerated(self, image: Tensor) -> Tensor:
        """image + (q_{k−1} − 1) / q_k (image − last), with q_k = (k + 2) / 2, which Nesterov's sequence approaches."""
        return image + self.count / (self.count + 3) * (image - self.image)


class IterateSolver(Solver[Iterate]):
    """A solver whose state is an `Iterate`, starting from Aᴴ y."""

    observed: tuple[str, ...] = ("change", "lead")

    def start(self, problem: Problem) -> Iterate:
        image = problem.zero_filled
        return Iterate(image, image, image, torch.zeros_like(problem.scale))

    def image(self, state: Iterate) -> Tensor:
        return state.image


def blend(old: Tensor, new: Tensor, share: Tensor | float) -> Tensor:
    return old + share * (new - old)
