"""Examples that need no true image: their answer is some of their own measurements."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.data.examples import Examples, Readout, Recipe
from tfpnp.physics.holdout import hold_out
from tfpnp.physics.operators import Operator
from tfpnp.physics.problem import Problem

SHARE = 0.2


@dataclass(frozen=True)
class Prediction(Readout):
    """What an image predicts for the held-out measurements, laid out as a picture that is zero elsewhere.

    Attributes:
        operator: With the held-out measurements.
        mask: True at those.
        of_image: The read-out of the image itself, for pictures.
    """

    operator: Operator
    mask: Tensor
    of_image: Readout

    has_reference = False

    def read(self, problem: Problem, image: Tensor) -> Tensor:
        return _as_picture(self.mask * self.operator.forward(image))

    def show(self, problem: Problem, image: Tensor) -> Tensor:
        return self.of_image.read(problem, image)


@dataclass(frozen=True)
class HeldOutRecipe(Recipe):
    """Problems that lack some measurements, chosen by (batch,) `seeds`, and are scored by how well they predict them.

    What takes the place of PSNR is −10 log₁₀ of the mean of |y − A x|² over those, for an image whose peak is near 1.
    """

    recipe: Recipe
    seeds: Tensor

    def simulate(self) -> Examples:
        examples = self.recipe.simulate()
        whole = examples.problem
        held_out = hold_out(whole, SHARE, self.seeds)
        answer = _as_picture(held_out.mask * whole.measurements)
        # The mean over the picture takes in its zeros, and the peak makes up for them.
        peak = (held_out.count.clamp_min(1) / answer[0].numel()).sqrt()
        return Examples(held_out.kept, answer, peak, Prediction(whole.operator, held_out.mask, examples.readout))


def _as_picture(measurements: Tensor) -> Tensor:
    rows = measurements.reshape(len(measurements), -1, measurements.shape[-1])
    return torch.cat([rows.real, rows.imag], 1) if rows.is_complex() else rows
