"""Understanding a trajectory: its components, its units, and the size of the image that it encodes.

Trajectories here are real (shots, samples, components). Frequencies are (shots, samples, 2), in cycles per pixel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfpnp.errors import InputError, require
from tfpnp.mri.io.encoding import Encoding
from tfpnp.mri.io.scan import MAX_SIDE

UNITS = {
    "cycles_per_fov": "cycles per field of view",
    "cycles_per_pixel": "cycles per pixel (±0.5)",
    "radians_per_pixel": "radians per pixel (±π)",
}
SMALLEST_SIDE = 8
LARGEST_GUESS = 1024  # Of a side that follows from the samples' spacing alone.
OVERSHOOT = 1.06  # Of the image's band, that a trajectory may reach.
LEAST_REACH = 0.2  # Of that band.
WIDEST_STEP = 2.2  # Cycles per field of view, between the samples of a shot.
NEAR_THE_CENTRE = 4.0  # Cycles per field of view.
SETTLE = f"or settle them with trajectory_units= or --trajectory-units: {', '.join(UNITS)}"
THREE_DIMENSIONS = "the trajectory is 3-D; only 2-D trajectories and stacks of them are supported"


@dataclass(frozen=True)
class Scaling:
    """factors: from a trajectory to frequencies, along the height and the width. units: the trajectory's, in words."""

    factors: np.ndarray
    shape: tuple[int, ...]
    units: str

    def frequencies(self, trajectory: np.ndarray) -> np.ndarray:
        frequencies = (trajectory * self.factors).astype(np.float32)
        nearest = np.linalg.norm(frequencies * self.shape, axis=2).min()
        require(nearest <= NEAR_THE_CENTRE, "the trajectory does not pass through the centre of k-space, which is at 0")
        return frequencies


def require_finite(trajectory: np.ndarray) -> None:
    require(np.isfinite(trajectory).all(), "the trajectory holds NaN or infinite values")


def as_components(values: np.ndarray) -> np.ndarray:
    """A real trajectory, from one with its components last or from complex kx + i ky."""
    require(values.dtype.kind in "iufc", f"the trajectory must hold numbers, but holds {values.dtype}")
    require_finite(values)
    if np.iscomplexobj(values) and (values.shape[-1] > 3 or values.imag.any()):
        return np.stack([values.real, values.imag], -1).astype(float)
    return values.real.astype(float)


def in_plane_components(trajectory: np.ndarray) -> list[int]:
    """The two components that vary along the shots. A third must be constant along each, as in a stack of stars."""
    count = trajectory.shape[2]
    require(count in (2, 3), f"a trajectory has 2 components, or 3 for a stack, but this one has {count}")
    spans = np.ptp(trajectory, axis=1).max(0)
    varying = np.flatnonzero(spans > 1e-4 * spans.max()).tolist()
    require(len(varying) < 3, THREE_DIMENSIONS)
    require(
        len(varying) == 2 or (count == 2 and np.ptp(trajectory, axis=(0, 1)).all()), "the trajectory spans no plane"
    )
    return varying if count == 3 else [0, 1]


def holds_weights(trajectory: np.ndarray) -> bool:
    """Whether a third component is density weights, as in Gadgetron's files: never negative, beside whole 2-D shots."""
    reaches = np.linalg.norm(trajectory[..., :2], axis=2).max(1)
    third = trajectory[..., 2]
    return bool(third.min() >= 0 and np.ptp(third, axis=1).any() and reaches.min() > 0.4 * reaches.max())


def scaling_of(trajectory: np.ndarray, shape: Sequence[int] | None, units: str | None) -> Scaling:
    """For a 2-D trajectory with no header. Units that the user has named are not doubted."""
    reach, named = _reach(trajectory), units is not None
    units = units or _guessed_units(reach.max())
    if units == "cycles_per_fov":
        shape = shape or [2 * math.floor(one + 0.55) for one in reach]
        factors = 1 / np.maximum(shape, 1)
    else:
        factors = np.full(2, 1 if units == "cycles_per_pixel" else 1 / (2 * math.pi))
        shape = shape or [_side_from_spacing(trajectory * factors)] * 2
    found = f"the trajectory reaches ±{reach[0]:.4g} and ±{reach[1]:.4g}. Read as {UNITS[units]},"
    size = f"an image of {shape[0]} × {shape[1]}"
    require(SMALLEST_SIDE <= min(shape) <= max(shape) <= MAX_SIDE, f"{found} it makes {size}; check its units")
    share = 2 * reach * factors
    if named:
        plausible = units == "cycles_per_fov" or share.max() <= OVERSHOOT
        require(plausible, f"{found} it goes past what pixels can hold; check its units")
    else:
        advice = f"check the shape and the trajectory's units, {SETTLE}"
        fits = (share >= LEAST_REACH) & (share <= OVERSHOOT + 2 / np.array(shape))
        require(fits.all(), f"{found} it does not fit {size}; {advice}")
        step = _step(trajectory * factors * shape)
        is_ordered = step < min(shape) / 8
        require(not (is_ordered and step > WIDEST_STEP), f"{found} its samples are {step:.3g} cycles apart; {advice}")
    return Scaling(factors, tuple(shape), UNITS[units])


def scaling_by_header(
    trajectory: np.ndarray, encoding: Encoding, shape: Sequence[int] | None, units: str | None
) -> Scaling:
    """The header gives the pixels. Files differ in their units, so those that fit them best are taken."""
    x, y = encoding.axes["x"], encoding.axes["y"]
    matrix = np.array([x.pixels or x.encoded, y.pixels or y.encoded])
    if matrix.min() < SMALLEST_SIDE:
        return scaling_of(trajectory, shape, units)
    pixel = np.array([x.view, y.view]) / matrix
    encoded = np.array([x.encoded, y.encoded]).clip(1)
    zoom, of_encoded = 1.0, 1 / encoded
    if pixel.all() and x.encoded_view and y.encoded_view:
        zoom, of_encoded = min(1, pixel[0] * encoded[0] / x.encoded_view), pixel / [x.encoded_view, y.encoded_view]
    readings = [
        ("cycles_per_fov", UNITS["cycles_per_fov"], 1 / matrix),
        ("cycles_per_fov", "cycles per encoded field of view", of_encoded),
        ("cycles_per_fov", "cycles per field of view of the readout", of_encoded[[0, 0]]),
        ("cycles_per_pixel", UNITS["cycles_per_pixel"], np.full(2, zoom)),
        ("radians_per_pixel", UNITS["radians_per_pixel"], np.full(2, zoom / (2 * math.pi))),
        ("", "cycles per metre", pixel / 1000),
        ("", "radians per metre", pixel / 1000 / (2 * math.pi)),
    ]
    reach = _reach(trajectory)
    fitting = [
        (np.abs(np.log(share / zoom)).sum().round(2), number)
        for number, (name, _, factors) in enumerate(readings)
        if units in (None, name) and (share := 2 * reach * factors).min() >= LEAST_REACH * zoom
        if share.max() <= OVERSHOOT
    ]
    require(
        fitting,
        f"its trajectory reaches ±{reach[0]:.4g} and ±{reach[1]:.4g}, which fits its header's matrix of "
        f"{matrix[0]} × {matrix[1]} in {'none of the usual units' if units is None else f'other units than {units}'}",
    )
    _, words, factors = readings[min(fitting)[1]]
    return Scaling(factors, tuple(shape or matrix.tolist()), words)


def kind_of(frequencies: np.ndarray) -> str:
    """`radial` if the shots are straight and point at the centre, `spiral` if they wind about it, or else `2-D`."""
    points = frequencies[..., 0] + 1j * frequencies[..., 1]
    radii = np.abs(points) / np.abs(points).max()
    outer = radii > 0.1
    turns = (np.abs(np.angle(points[:, 1:] * points[:, :-1].conj())) * outer[:, 1:] * outer[:, :-1]).sum(1)
    if turns.max() < 0.5:
        return "radial"
    in_and_out_once = np.abs(np.diff(radii)).sum(1).max() < 3
    return "spiral" if turns.min() > math.pi and in_and_out_once else "2-D"


def _guessed_units(reach: float) -> str:
    if reach <= 0.5 * OVERSHOOT:
        return "cycles_per_pixel"
    if 2 < reach <= math.pi * OVERSHOOT:
        return "radians_per_pixel"
    if reach >= SMALLEST_SIDE / 2:
        return "cycles_per_fov"
    raise InputError(
        f"the trajectory reaches ±{reach:.4g}, which fits none of the usual units: scale it to "
        f"{', '.join(UNITS.values())}, {SETTLE}"
    )


def _reach(trajectory: np.ndarray) -> np.ndarray:
    """Half the width of k-space along each axis. Few shots miss the axes, so the ellipse through their ends counts."""
    extents = np.abs(trajectory).max((0, 1))
    both = trajectory[:, [0, -1]]
    ends = both[np.arange(len(both)), np.linalg.norm(both, axis=2).argmax(1)]
    radii = np.linalg.norm(ends, axis=1)
    if np.ptp(radii) <= 0.02 * radii.max():
        ellipse = np.full(2, np.median(radii))
    else:
        inverse_squares = np.linalg.lstsq(ends**2, np.ones(len(ends)), rcond=None)[0]
        is_ellipse = inverse_squares.min() > 0 and np.allclose(ends**2 @ inverse_squares, 1, atol=0.04)
        ellipse = inverse_squares**-0.5 if is_ellipse else extents
    return ellipse if np.allclose(ellipse, extents, rtol=0.25, atol=0) and (ellipse > 0.98 * extents).all() else extents


def _step(trajectory: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(np.diff(trajectory, axis=1), axis=2)))


def _side_from_spacing(frequencies: np.ndarray) -> int:
    """The widest view that the samples encode: along the shots or, unless they are spokes, across them."""
    step = _step(frequencies)
    gap = math.pi * _reach(frequencies).prod() / max(step * frequencies[..., 0].size, 1e-12)
    spacing = step if kind_of(frequencies) == "radial" else min(step, gap)
    side = 2 * round(0.5 / max(spacing, 1e-6))
    advice = "give shape= or --shape"
    require(side <= LARGEST_GUESS, f"the image's size does not follow from a trajectory in units of pixels; {advice}")
    return side
