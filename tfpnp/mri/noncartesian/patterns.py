"""Trajectories for simulated scans, as (shots, samples, 2) frequencies in cycles per pixel.

An acceleration of 1 is the Nyquist rate at the edge of k-space: π/2 spokes for each pixel of the longer side.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

GOLDEN_ANGLE = math.pi * (math.sqrt(5) - 1) / 2
FEWEST_SHOTS = 4
ARM_STEP = 0.6  # Cycles per field of view, between the samples of a spiral arm.
ARM_LENGTH = 8  # Samples for each pixel of the longer side, about.


def golden(side: int, acceleration: float, rng: Generator) -> np.ndarray:
    """Spokes through the centre, each turned from the last by the golden angle."""
    return _spokes(GOLDEN_ANGLE * np.arange(_count(side, acceleration)), -side / 2, side, rng)


def uniform(side: int, acceleration: float, rng: Generator) -> np.ndarray:
    """Evenly spaced spokes through the centre."""
    return _spokes(np.linspace(0, math.pi, _count(side, acceleration), endpoint=False), -side / 2, side, rng)


def centre_out(side: int, acceleration: float, rng: Generator) -> np.ndarray:
    """Twice as many half spokes."""
    return _spokes(2 * GOLDEN_ANGLE * np.arange(2 * _count(side, acceleration)), 0, side, rng)


def archimedean(side: int, acceleration: float, rng: Generator) -> np.ndarray:
    """Spiral arms with even gaps."""
    return _arms(side, acceleration, 1, rng)


def variable_density(side: int, acceleration: float, rng: Generator) -> np.ndarray:
    """Spiral arms whose gaps widen outwards."""
    return _arms(side, acceleration, rng.uniform(1.3, 2.2), rng)


PATTERNS: dict[str, Callable[[int, float, Generator], np.ndarray]] = {
    pattern.__name__: pattern for pattern in (golden, uniform, centre_out, archimedean, variable_density)
}


def _count(side: int, acceleration: float) -> int:
    return max(FEWEST_SHOTS, round(math.pi / 2 * side / acceleration))


def _spokes(angles: np.ndarray, start: float, side: int, rng: Generator) -> np.ndarray:
    """The readout is oversampled twofold."""
    radii = np.arange(start, side / 2, 0.5) / side
    return _in_the_plane(radii, angles[:, None] + rng.uniform(0, 2 * math.pi))


def _arms(side: int, acceleration: float, power: float, rng: Generator) -> np.ndarray:
    """The radius grows with this power of the angle, and all arms together are about as long as the spokes would be."""
    length = math.pi / 2 * side**2 / acceleration / 2
    count = max(FEWEST_SHOTS, round(length / (ARM_STEP * ARM_LENGTH * side) * rng.uniform(1, 3)))
    progress = np.linspace(0, 1, 16 * side)
    radii = side / 2 * progress**power
    angles = progress * length / count / radii.mean()
    along = np.concatenate([[0], np.hypot(np.diff(radii), radii[1:] * np.diff(angles)).cumsum()])
    places = np.arange(0, along[-1], ARM_STEP)
    starts = np.linspace(0, 2 * math.pi, count, endpoint=False)[:, None] + rng.uniform(0, 2 * math.pi)
    return _in_the_plane(np.interp(places, along, radii) / side, starts + np.interp(places, along, angles))


def _in_the_plane(radii: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1).astype(np.float32)
