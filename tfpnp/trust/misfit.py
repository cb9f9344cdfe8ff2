"""Signs that the measurements do not follow the model. None depends on the noise level that was told."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import conjugate_gradients, dot, power
from tfpnp.transforms.fourier import blur
from tfpnp.trust.residual import Residual, grid

WINDOW = 9  # The side of a sample's neighbourhood.
FITTED = 0.4  # How much a sample's contrast counts if the image explains it.
SHIFT = 2  # Pixels along a line. Shifts from a quarter of this to one and a half times it show.
SIGNIFICANT = 4.0  # Standard errors.
MISSING = 0.3  # A line must be weaker than the image's by this share, since a solver may overshoot a little.
LOOSE_FIT = 0.25  # The departure that a solver's shrinking of a line excuses, as a share of it.
DETAIL_PIXELS = 2.5
FAINT = 0.12  # Of the peak. The detail of ghosts is fainter than this.
FADED = 0.375  # How much a departure counts if it shows only without faint detail.
FITTING_STEPS = 2
LARGE_RESIDUAL = 1e-3  # Of the measurements' energy.
MOSTLY = 0.85
MEAN_OVER_MEDIAN = 2.2  # Of the square of real Gaussian noise. It is less for complex noise, and for sums over coils.
TINY = 1e-20

# Each sign's limit, and what to say of a value beyond it.
SIGNS = (
    (100.0, "a spike, with {:.0f} times the power of the samples around it"),
    (0.045, "lines that disagree with the others by {:.0%}, as after motion or with a wrong mask"),
    (0.01, "{:.0%} of their energy that fits no image, as with wrong coil maps or a wrong mask or operator"),
)


class MisfitWarning(RuntimeWarning):
    """The model cannot explain the measurements, so the image may be wrong, and its predicted PSNR too."""


def measure_misfit(problem: Problem, image: Tensor, residual: Residual) -> Tensor:
    """(batch, 3): the value of each of `SIGNS`."""
    step = conjugate_gradients(problem.curvature, residual.backprojected, FITTING_STEPS)
    fittable = dot(step, residual.backprojected).flatten()
    lines = _line_disagreement(problem, image, residual, _stopped_short(residual, fittable))
    return torch.stack([_spike(problem, residual), lines, _unexplained_share(residual, fittable)], 1)


def _stopped_short(residual: Residual, fittable: Tensor) -> Tensor:
    """A large residual that a few least-squares steps would nearly remove is the solver's, not the scan's."""
    large = fittable > LARGE_RESIDUAL * residual.measured.sum((1, 2))
    return large & (fittable > MOSTLY * residual.unexplained.sum((1, 2)))


def describe_misfit(values: Sequence[float]) -> str | None:
    """A warning's text for one sample's values, or None if all are within their limits."""
    found = [text.format(value) for value, (limit, text) in zip(values, SIGNS, strict=True) if value > limit]
    if not found:
        return None
    # A spike also spoils the other signs, so only the first cause is named.
    return f"the model cannot explain the measurements: they have {found[0]}. Do not trust the image or its PSNR"


def _spike(problem: Problem, residual: Residual) -> Tensor:
    """How far a sample's power stands above its neighbours', in the measurements or in the residual.

    A solver may fit a spike, with stripes or a second set of maps. True peaks are fitted too, so a
    sample that is fitted counts for less.
    """
    sampled = residual.measured > 0
    powers = torch.stack([residual.measured, residual.unexplained], 1)
    around = _sum_of_neighbours(torch.cat([powers, sampled[:, None]], 1))
    contrast = powers / (around[:, :2] / around[:, 2:].clamp_min(1) + residual.typical[:, None] + TINY)

    peak = residual.measured.amax((1, 2), keepdim=True)
    large = powers.amax(1) > 1e-3 * peak
    unexplained = residual.unexplained > torch.maximum(1e-3 * residual.measured, 30 * residual.typical)
    # The sample that holds the image's mean stands alone by nature.
    of_constant = grid(power(problem.operator.forward(torch.ones_like(residual.backprojected))))
    ordinary = of_constant < 0.1 * of_constant.sum((1, 2), keepdim=True)
    # Among real measurements, a lone bright one that is fitted may be a star.
    weight = torch.where(unexplained, 1.0, FITTED if residual.overlap.is_complex() else 0.0)
    return (contrast.amax(1) * weight * (sampled & large & ordinary)).amax((1, 2))


def _sum_of_neighbours(values: Tensor) -> Tensor:
    down = F.avg_pool2d(values, (WINDOW, 1), 1, (WINDOW // 2, 0), divisor_override=1)
    return (F.avg_pool2d(down, (1, WINDOW), 1, (0, WINDOW // 2), divisor_override=1) - values).clamp_min(0)


def _line_disagreement(problem: Problem, image: Tensor, residual: Residual, stopped_short: Tensor) -> Tensor:
    """The root mean square, over rows or over columns, of the factor by which a whole line departs from the image's.

    A shift of the object across a line turns its phase, a shift along it gives it a ramp, and a line that was never
    measured is too weak. Each is fitted to the residual, and counts where it is beyond chance.

    With few coils a solver explains moved lines by ghosts, which leaves no residual. So the lines' phases are also
    compared with those of the image without its faint detail.
    """
    if not residual.overlap.is_complex():
        return residual.typical.new_zeros(len(residual.overlap))
    faded = Residual.of(problem, _without_faint_detail(image))
    predicted = torch.cat([residual.predicted, faded.predicted])
    overlap = torch.cat([residual.overlap, FADED * 1j * faded.overlap.imag])
    # Samples above the noise count alike, however strong.
    scale = predicted + 4 * torch.cat([residual.typical, faded.typical]) + TINY
    weight, departure = predicted / scale, overlap / scale
    of_image, of_faded = torch.maximum(_of_rows(weight, departure), _of_rows(weight.mT, departure.mT)).chunk(2)
    return of_faded.maximum(torch.where(stopped_short, 0, of_image))


def _without_faint_detail(image: Tensor) -> Tensor:
    detail = image - blur(image, DETAIL_PIXELS)
    energy = F.avg_pool2d(power(detail), 3, 1, 1)
    return image - detail * (FAINT**2 / (energy + FAINT**2))


def _of_rows(weight: Tensor, departure: Tensor) -> Tensor:
    length = weight.shape[2]
    ramp = torch.sin((torch.arange(length, device=weight.device) - length // 2) * (2 * math.pi * SHIFT / length))
    terms = torch.stack([departure.imag, departure.imag * ramp, departure.real])
    information = torch.stack([weight, weight * ramp**2, weight]).sum(3) + TINY
    scores = terms.sum(3)
    beyond_chance = scores**2 > SIGNIFICANT**2 * terms.square().sum(3)
    factors = beyond_chance * scores / information
    squares = factors.square() * information / information.sum(2, keepdim=True)
    gain = factors[2]
    # Lines stronger than the image's show a solver that smooths or stopped short, which blurs the other signs too.
    counted = (gain < -MISSING).float() - LOOSE_FIT**2 * (gain > 0)
    return (squares[0] + squares[1] + counted * squares[2]).sum(1).clamp_min(0).sqrt()


def _unexplained_share(residual: Residual, fittable: Tensor) -> Tensor:
    """The share of the measurements' energy that is neither noise, nor fitted by a few more least-squares steps."""
    left = residual.unexplained.sum((1, 2)) - fittable
    noise = MEAN_OVER_MEDIAN * residual.typical.flatten() * (residual.measured > 0).sum((1, 2))
    return (left - noise) / (residual.measured.sum((1, 2)) + TINY)
