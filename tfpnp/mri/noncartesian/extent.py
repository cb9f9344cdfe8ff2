"""How far the object reaches. Signal outside the solver's grid would have to be explained by streaks inside it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.mri.noncartesian.joint import fit_jointly
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.transforms.algebra import power, root_sum_of_squares

WIDEST = 2  # Times the view.
SIDE = 48  # Of the coarse image of that.
COILS = 4  # The strongest principal components.
DOUBT = 0.3  # The size that signal outside the view is first expected to have, beside that inside.
SIGNAL = 0.12  # Of the object's typical brightness.
SURELY_SIGNAL = 0.3
CLEAR = 10.0  # Times the noise's energy. A fainter slice would show its noise everywhere.
SPILL = 1  # Coarse pixels. An object that ends at the view's edge seems to pass it by this.
PARTS = 16  # The grid grows in steps of the view over this, so that slices share batches.


def find_grid(shots: Shots, noise_std: float) -> tuple[tuple[int, ...], float]:
    """The shape of a centred grid with the image's pixels that holds all the signal: the image's own, or larger.

    With it comes the share of the central samples' energy that is neither noise nor fits any image.
    """
    side = min(SIDE, WIDEST * min(shots.shape))
    operator, measurements = shots.centre([WIDEST * length for length in shots.shape], side)
    distance, edge = (torch.arange(side) - side // 2).abs(), side / WIDEST / 2
    inside = distance <= edge
    expected = torch.where(inside[:, None] & inside, 1, DOUBT)
    measurements = measurements[:, :COILS]
    coil_images = fit_jointly(operator, measurements, expected, WIDEST)
    noise = 2 * noise_std**2 * measurements.shape[1] * (operator.gain * operator.density).sum()
    energy, unexplained = power(measurements).sum(), power(measurements - operator.sample(coil_images)).sum()
    if energy <= CLEAR * noise:
        return shots.shape, 0.0
    magnitude = root_sum_of_squares(coil_images)[0]
    bright = _object(magnitude / (magnitude.pow(3).sum() / magnitude.square().sum()), inside[:, None] & inside)
    grid = []
    for length, lines in zip(shots.shape, (bright.any(1), bright.any(0)), strict=True):
        reach = float((distance * lines).max())
        parts = min(math.ceil(PARTS * (reach + SPILL) / edge), PARTS * WIDEST)
        grid.append(2 * math.ceil(length * parts / PARTS / 2) if reach > edge + SPILL else length)
    return tuple(grid), float((unexplained - noise) / energy)


def _object(brightness: Tensor, view: Tensor) -> Tensor:
    """Faint signal counts only if it is joined to the view or to bright signal, since streaks are faint too."""
    faint = brightness > SIGNAL
    found = faint & (view | (brightness > SURELY_SIGNAL))
    for _ in range(len(brightness) // 4):
        found = faint & (F.max_pool2d(found[None].float(), 3, 1, 1)[0] > 0)
    return found
