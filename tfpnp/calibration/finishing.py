"""From a solver's image to an image of the scan."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.calibration.coils import mix
from tfpnp.physics.algebra import power, root_sum_of_squares
from tfpnp.physics.fourier import fft, ifft
from tfpnp.physics.framing import Framing
from tfpnp.physics.operators import CartesianOperator
from tfpnp.physics.problem import Problem

WINDOW = 9


@dataclass(frozen=True)
class Finishing:
    """unmixing: (batch, ·, virtual coils), which undoes whitening and compression up to a rotation of the coils."""

    unmixing: Tensor
    framing: Framing

    def image(self, problem: Problem, image: Tensor) -> Tensor:
        """Complex (batch, height, width) in the problem's units.

        Its magnitude is the root-sum-of-squares of the scan's own coils, and its phase that of the first map set.
        An image that is still Aᴴ y gives the usual zero-filled one, to which the maps add nothing.
        """
        operator = problem.operator
        assert isinstance(operator, CartesianOperator)
        coil_images = operator.expand(image)
        if not problem.real:
            predicted = fft(coil_images)
            untouched = (image == problem.zero_filled).flatten(1).all(1).view(-1, 1, 1, 1)
            restored = predicted + _missed_signal(problem, operator.mask, predicted)
            coil_images = ifft(torch.where(untouched, problem.measurements, restored))
        combined = self.framing.apply(operator.combine(coil_images)[:, 0].detach())
        return self.magnitude(coil_images) * torch.where(combined == 0, 1, combined.sgn())

    def magnitude(self, coil_images: Tensor) -> Tensor:
        return root_sum_of_squares(mix(self.unmixing, self.framing.apply(coil_images)))


def _missed_signal(problem: Problem, mask: Tensor, predicted: Tensor) -> Tensor:
    """What the image leaves unexplained in the measurements, so far as that is more than noise.

    It is signal that the maps cannot express or the denoiser took away. Each coil's residual gets the Wiener weight
    of its neighbourhood in k-space, so noise alone is left out.
    """
    residual = problem.measurements - mask * predicted
    energy, count = _local_mean(power(residual.detach())), _local_mean(mask.expand_as(residual[:, :1]))
    return residual * (1 - 2 * problem.noise_std**2 * count / (energy + 1e-20)).clamp_min(0)


def _local_mean(values: Tensor) -> Tensor:
    values = F.avg_pool2d(values, (WINDOW, 1), 1, (WINDOW // 2, 0)) if values.shape[2] > 1 else values
    return F.avg_pool2d(values, (1, WINDOW), 1, (0, WINDOW // 2))
