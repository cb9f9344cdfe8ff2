"""Sampling masks: boolean (height, width) arrays in centred k-space. Lines are whole columns."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from tfpnp.transforms.fourier import central

Shape = tuple[int, int]


def points(shape: Shape, acceleration: float, rng: Generator, *, centre: int | None = None) -> np.ndarray:
    """Random points with weight (1 − ρ)^8 + 0.04, ρ being 1 at the corners, and a full block of side `centre`."""
    count = round(shape[0] * shape[1] / acceleration)
    rows, columns = (_offsets(side) for side in shape)
    mask = np.zeros(shape, bool)
    mask[tuple(central(side, _centre(side, side / math.sqrt(acceleration), centre)) for side in shape)] = True
    return _fill(mask, (1 - np.hypot(rows[:, None], columns) / math.sqrt(2)) ** 8 + 0.04, count, rng)


def lines(shape: Shape, acceleration: float, rng: Generator, *, centre: int | None = None) -> np.ndarray:
    """Random lines with weight (1 − ρ)^4 + 0.04, ρ being 1 at the edges, and `centre` central lines."""
    width = shape[1]
    mask = np.zeros(width, bool)
    mask[central(width, _centre(width, width / acceleration, centre))] = True
    return np.tile(_fill(mask, (1 - _offsets(width)) ** 4 + 0.04, round(width / acceleration), rng), (shape[0], 1))


def equispaced(shape: Shape, acceleration: float, rng: Generator, *, centre: int | None = None) -> np.ndarray:
    """Lines `acceleration` apart, rounded as on a scanner, and `centre` central lines on top of those."""
    width = shape[1]
    mask = (np.arange(width) - width // 2) % round(acceleration) == 0
    mask[central(width, _centre(width, width / acceleration, centre))] = True
    return np.tile(mask, (shape[0], 1))


def radial(shape: Shape, acceleration: float, rng: Generator, *, centre: int | None = None) -> np.ndarray:
    """The fewest evenly spread spokes, drawn on the grid, that reach the rate. `centre` adds a full block."""
    turn, longest = rng.random(), max(shape)
    along = np.arange(-(longest // 2), longest // 2 + 1) / longest

    def draw(spokes: int) -> np.ndarray:
        angles = (np.arange(spokes)[:, None] + turn) * np.pi / spokes
        directions = np.stack([np.sin(angles), np.cos(angles)])
        directions /= np.abs(directions).max(0)  # Out to the edge of the grid, corners included.
        mask = np.zeros(shape, bool)
        indices = (np.rint(along * d * side).astype(int) + side // 2 for d, side in zip(directions, shape, strict=True))
        mask[tuple(index % side for index, side in zip(indices, shape, strict=True))] = True
        mask[tuple(central(side, min(side, centre or 1)) for side in shape)] = True
        return mask

    return draw(1 + bisect_left(range(1, 4 * longest), 1 / acceleration, key=lambda spokes: draw(spokes).mean()))


MASKS: dict[str, Callable[..., np.ndarray]] = {
    "points": points,
    "lines": lines,
    "equispaced": equispaced,
    "radial": radial,
}


def _offsets(side: int) -> np.ndarray:
    return np.abs(np.arange(side) - side // 2) / max(side // 2, 1)


def _centre(side: int, budget: float, asked: int | None) -> int:
    """By default 8 % of the side, but at most half of the lines that the rate allows."""
    return min(side, max(1, round(min(0.08 * side, budget / 2))) if asked is None else asked)


def _fill(mask: np.ndarray, weights: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Draw without replacement until `count` positions are taken, by Gumbel's top-k rule."""
    keys = np.where(mask, np.inf, np.log(weights) + rng.gumbel(size=mask.shape))
    mask.flat[np.argpartition(-keys, count - 1, axis=None)[:count]] = True
    return mask
