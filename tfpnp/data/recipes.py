"""The recipes that any modality can use."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.data.examples import Examples, Magnitude, RealPart, Recipe
from tfpnp.physics.adapters import normalise
from tfpnp.physics.operators import Operator, reached
from tfpnp.physics.problem import Domain, Problem
from tfpnp.physics.random import noise_for_snr, white_noise
from tfpnp.transforms.algebra import for_each_sample


@dataclass(frozen=True)
class LinearRecipe(Recipe):
    """y = A x / ‖A‖ + Gaussian noise.

    Attributes:
        image: Complex (batch, 1, height, width).
        noise_std: (batch,). `snr` replaces it, unless that is None.
        rngs: The generator of each sample's noise.
    """

    image: Tensor
    operator: Operator
    noise_std: Tensor
    snr: float | None
    domain: str
    rngs: batches.Objects

    def simulate(self) -> Examples:
        real = self.domain != Domain.complex
        unscaled = self.operator.forward(self.image.real if real else self.image)
        operator, _ = normalise(self.operator, unscaled, real=real)
        clean = operator.forward(self.image)
        sampled = reached(operator, self.image)
        noise_std = self.noise_std if self.snr is None else noise_for_snr(clean, sampled, self.snr)
        noisy = clean + for_each_sample(noise_std, clean) * sampled * white_noise(clean, self.rngs)
        problem = Problem.normalised(operator, noisy, noise_std, domain=self.domain)
        readout = RealPart() if real else Magnitude()
        exact = self.image / problem.scale
        return Examples(problem, readout.read(problem, exact), 1 / problem.scale.flatten(), readout, exact)


@dataclass(frozen=True)
class TrainingRecipe(Recipe):
    """Problems whose noise level is told wrongly by a (batch,) `factor`, and that keep only what training needs."""

    recipe: Recipe
    factor: Tensor

    def simulate(self) -> Examples:
        examples = self.recipe.simulate()
        told = examples.problem.noise_std * self.factor.view(-1, 1, 1, 1)
        return replace(examples, problem=replace(examples.problem, noise_std=told), exact=None)


def one_number(value: float) -> Tensor:
    """A recipe's field for one sample."""
    return torch.tensor([value], dtype=torch.float32)
