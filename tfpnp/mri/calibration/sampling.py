"""Which samples were measured. Everything here takes the (height, width) energy, summed over coils."""

import numpy as np

from tfpnp.errors import require
from tfpnp.mri.calibration.echo import around
from tfpnp.mri.calibration.measured import Offset

ROUNDING = 3e-7  # Of the largest magnitude: the most that single-precision transforms leave in a gap.
CHANCE_ZEROS = 0.02  # The share of a line mask's samples that may happen to be exactly zero.
DISAGREEMENT = 0.1  # The share of a mask that may differ from the data's zeros both ways.


def find_sampled(energy: np.ndarray) -> np.ndarray:
    """The samples that are neither zero nor rounding errors, which lie well apart from the faintest true ones."""
    floor = ROUNDING**2 * energy.max()
    below = (energy > 0) & (energy <= floor)
    just_above = (energy > floor) & (energy <= 10 * floor)
    sampled = energy > (floor if just_above.sum() < 0.05 * below.sum() else 0)
    for axis in (0, 1):
        lines = np.broadcast_to(sampled.any(axis, keepdims=True), sampled.shape)
        if sampled.any(1 - axis).all() and sampled.sum() >= (1 - CHANCE_ZEROS) * lines.sum():
            return lines.copy()
    return sampled


def require_fitting_mask(mask: np.ndarray, sampled: np.ndarray, energy: np.ndarray, echo: Offset) -> None:
    """A mask may leave out measured samples, or take in gaps, which stay gaps. One that does both is another scan's."""
    gaps_taken = (mask & ~sampled & _enclosed(sampled)).sum() / mask.sum()
    left_out = (sampled & ~mask).sum() / sampled.sum()
    require(
        min(gaps_taken, left_out) <= DISAGREEMENT and (mask & sampled).any(),
        f"the mask contradicts kspace: it leaves out {left_out:.0%} of the measured samples, and takes others that "
        "are zero; is it inverted, transposed, shifted or another scan's?",
    )
    if min(mask.shape) < 16:
        return
    centre = [side // 2 + at for side, at in zip(mask.shape, echo, strict=True)]
    at_centre = around(mask, centre, 5).mean()
    require(at_centre > 0 or mask.mean() < 0.5, "the mask leaves out the centre of k-space; is it inverted?")
    better_shifted = energy[np.fft.fftshift(mask)].sum() > energy[mask].sum()
    uncentred = around(mask, (0, 0), 5).all() and at_centre <= 0.6 and better_shifted
    require(not uncentred, "the mask has its centre in the corners, but must be centred: apply fftshift to it")


def _enclosed(sampled: np.ndarray) -> np.ndarray:
    """Positions between two samples of a row or column: not the padding, nor the corners of an elliptical scan."""

    def between(rows: np.ndarray) -> np.ndarray:
        return np.logical_or.accumulate(rows) & np.logical_or.accumulate(rows[::-1])[::-1]

    return between(sampled) | between(sampled.T).T
