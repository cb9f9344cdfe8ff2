"""How far the object reaches. Signal outside the solver's grid would have to be explained by streaks inside it."""

import math

import torch

from tfpnp.mri.noncartesian.joint import fit_jointly
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.transforms.algebra import root_sum_of_squares

WIDEST = 2  # Times the view.
SIDE = 64  # Of the coarse image of that.
COILS = 6  # The strongest principal components.
DOUBT = 0.3  # The size that signal outside the view is first expected to have, beside that inside.
SIGNAL = 0.12  # Of the object's typical brightness.
SPILL = 1  # Coarse pixels. An object that ends at the view's edge seems to pass it by this.
PARTS = 16  # The grid grows in steps of the view over this, so that slices share batches.


def find_grid(shots: Shots) -> tuple[int, ...]:
    """The shape of a centred grid with the image's pixels that holds all the signal: the image's own, or larger."""
    side = min(SIDE, WIDEST * min(shots.shape))
    operator, measurements = shots.centre([WIDEST * length for length in shots.shape], side)
    distance, edge = (torch.arange(side) - side // 2).abs(), side / WIDEST / 2
    inside = distance <= edge
    expected = torch.where(inside[:, None] & inside, 1, DOUBT)
    magnitude = root_sum_of_squares(fit_jointly(operator, measurements[:, :COILS], expected, WIDEST))[0]
    bright = magnitude > SIGNAL * magnitude.pow(3).sum() / magnitude.square().sum()
    grid = []
    for length, lines in zip(shots.shape, (bright.any(1), bright.any(0)), strict=True):
        reach = float((distance * lines).max())
        parts = min(math.ceil(PARTS * (reach + SPILL) / edge), PARTS * WIDEST)
        grid.append(2 * math.ceil(length * parts / PARTS / 2) if reach > edge + SPILL else length)
    return tuple(grid)
