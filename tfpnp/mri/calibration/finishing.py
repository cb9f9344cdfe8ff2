"""From a solver's image to an image of the scan."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.data.examples import Readout
from tfpnp.hardware import is_accelerator
from tfpnp.mri.calibration.coils import mix
from tfpnp.mri.framing import Framing
from tfpnp.physics.coils import CoilOperator
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power, root_sum_of_squares

WINDOW = 9
SIGNIFICANT = 3.0  # Deviations by which the energy in a window must pass that of noise to count as signal.


@dataclass(frozen=True)
class Finishing(Readout):
    """unmixing: (batch, ·, virtual coils), which undoes whitening and compression up to a rotation of the coils."""

    unmixing: Tensor
    framing: Framing

    harmless_ratio: ClassVar[float] = 20.0  # Of the energy that the solver filled in to that of the measured noise.
    air: ClassVar[float] = 2.0  # Times the noise level.

    def image(self, problem: Problem, image: Tensor) -> Tensor:
        """Complex (batch, height, width) in the problem's units.

        Its magnitude is the root-sum-of-squares of the scan's own coils, and its phase that of the first map set.
        An image that is still Aᴴ y gives the usual zero-filled one, to which the maps add nothing.
        """
        operator = problem.operator
        assert isinstance(operator, CoilOperator)
        coil_images = operator.expand(image)
        if not problem.real:
            untouched = (image == problem.zero_filled).flatten(1).all(1).view(-1, 1, 1, 1)
            coil_images = _with_samples_put_back(self, problem, operator, coil_images)
            if is_accelerator(image.device) or untouched.any():  # Asking would be a wait.
                coil_images = torch.where(untouched, operator.grid(problem.measurements / operator.gain), coil_images)
        combined = self.framing.apply(operator.combine(coil_images)[:, 0].detach())
        return self.magnitude(coil_images) * torch.where(combined == 0, 1, combined.sgn())

    def read(self, problem: Problem, image: Tensor) -> Tensor:
        return self.image(problem, image).abs()

    def magnitude(self, coil_images: Tensor) -> Tensor:
        return root_sum_of_squares(mix(self.unmixing, self.framing.apply(coil_images)))


class ShotFinishing(Finishing):
    """For a scan with a trajectory, which gets its faint texture back unless noise outweighs what was filled in."""

    harmless_ratio = 0.7
    air = 1.0


def _with_samples_put_back(
    finishing: Finishing, problem: Problem, operator: CoilOperator, coil_images: Tensor
) -> Tensor:
    """The last data step: add what the image leaves unexplained in the measurements.

    Some of that is signal that the maps cannot express or the denoiser took away. It is found by the Wiener weight of
    each neighbourhood in k-space, and always goes back. The rest is noise and faint texture. It goes back as far as
    it is small beside what the solver had to guess, and not into air, where it would only make a haze.
    """
    predicted = operator.sample(coil_images)
    residual = problem.measurements - predicted
    with torch.no_grad():
        weights = operator.weights.expand_as(residual[:, :1])
        unexplained = power(residual)
        typical = (unexplained / weights).masked_fill(weights == 0, torch.nan).flatten(1).nanmedian(1).values
        variance = typical.nan_to_num().view(-1, 1, 1, 1) / math.log(4)
        by_chance = 2 * variance * (_local_sum(weights) + SIGNIFICANT * _local_sum(weights**2).sqrt())
        signal = (1 - by_chance / (_local_sum(unexplained) + 1e-20)).clamp_min(0)
        variance = variance / operator.gain
        guessed = power(coil_images - operator.grid(predicted / operator.gain)).sum((1, 2, 3), keepdim=True)
        ratio = guessed / (2 * variance * weights.square().sum((2, 3), keepdim=True) + 1e-20)
        brightness = power(coil_images).sum(1, keepdim=True)
        in_tissue = brightness / (brightness + finishing.air**2 * variance + 1e-20)
        share = in_tissue / (1 + (finishing.harmless_ratio / ratio) ** 2)
    residual = residual / operator.gain
    return coil_images + operator.grid(signal * residual) + share * operator.grid((1 - signal) * residual)


def _local_sum(values: Tensor) -> Tensor:
    total = F.pad(values, (WINDOW // 2,) * 4)
    for axis in (2, 3):
        total = total.unfold(axis, WINDOW, 1).sum(-1)
    return total
