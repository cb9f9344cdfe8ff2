"""Finding the echo, the true centre of k-space, and moving it to the middle of the array.

A circular shift of k-space changes neither the image's size nor its magnitude. It only takes away a linear phase.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.mri.calibration.measured import Measured, Offset
from tfpnp.mri.framing import Framing

WINDOW = 7
NEAR = 4  # Samples. An echo this close to the middle is left where it is.
PROMINENCE = 2.0  # Of the echo's magnitude over that about the middle, and over that of a typical sample.
PHYSICAL = 1 / 16  # Of a side. Up to here gradients and the object move an echo; beyond, the way it was stored does.


def find_echo(energy: np.ndarray) -> Offset:
    """The echo's offset from the middle, for (height, width) energy summed over coils. Noise alone gives (0, 0)."""
    if min(energy.shape) < 2 * WINDOW or not energy.any():
        return (0, 0)
    sampled = energy > 0
    # The local sum of a low power is high where many samples are strong, and hardly moved by a single spike.
    broad = np.sqrt(np.sqrt(energy))
    for axis in (0, 1):
        broad = np.sum([np.roll(broad, shift - WINDOW // 2, axis) for shift in range(WINDOW)], 0)
    top = np.unravel_index(broad.argmax(), broad.shape)
    rows, columns = (window(at, side, 2 * WINDOW - 1) for at, side in zip(top, energy.shape, strict=True))
    nearby = energy[np.ix_(rows, columns)]
    row, column = np.unravel_index(nearby.argmax(), nearby.shape)
    peak = (int(rows[row]), int(columns[column]))

    def strength(at: Iterable[int]) -> float:
        values = around(energy, at, WINDOW)
        return float(np.median(values[values > 0])) if values.any() else 0.0

    middle = [side // 2 for side in energy.shape]
    if strength(peak) < PROMINENCE**2 * max(strength(middle), 2 * np.median(energy[sampled])):
        return (0, 0)
    at_edge = any(min(at, side - at) <= 2 for at, side in zip(peak, energy.shape, strict=True))
    require(not at_edge, f"kspace peaks at its edge, at {peak}, but must be centred: apply fftshift to it")
    return tuple(at - centre if abs(at - centre) > NEAR else 0 for at, centre in zip(peak, middle, strict=True))


def window(centre: int | np.integer, side: int, size: int) -> np.ndarray:
    """The positions about one on a periodic axis."""
    return (centre + np.arange(size) - size // 2) % side


def around(values: np.ndarray, centre: Iterable[int], size: int) -> np.ndarray:
    """The square about a position in a periodic (height, width) array."""
    return values[np.ix_(*(window(at, side, size) for at, side in zip(centre, values.shape, strict=True)))]


def centre_on(measured: Measured, echo: Offset) -> Measured:
    """Shift a slice so that the sample at this offset comes to the middle."""
    if not any(echo):
        return measured
    shape = tuple(measured.mask.shape)
    if measured.maps is None:
        image_ramp = tuple(at if abs(at) <= PHYSICAL * side else 0 for at, side in zip(echo, shape, strict=True))
        return replace(_shifted(measured, echo), echo=echo, image_ramp=image_ramp)
    # Given maps fix the image's phase, and may hold some of the ramp themselves.
    of_maps = _mean_frequency(measured.maps)
    maps = measured.maps * ramp(of_maps, Framing.whole(shape)).conj().to(measured.maps.device)
    return replace(_shifted(measured, echo), maps=maps, echo=echo, image_ramp=difference(echo, of_maps))


def with_a_common_echo(slices: Iterable[tuple[Measured, float]]) -> Iterator[tuple[Measured, float]]:
    """Peaks differ by a sample or two from slice to slice. One shift for all keeps their phases and masks alike."""
    model = None
    for measured, unit in slices:
        if any(measured.echo) and measured.maps is None:
            if model is None or max(map(abs, difference(model.echo, measured.echo))) > NEAR:
                model = measured
            shifted = _shifted(measured, difference(model.echo, measured.echo))
            measured = replace(shifted, echo=model.echo, image_ramp=model.image_ramp)
        yield measured, unit


def ramp(offset: Offset, framing: Framing) -> Tensor:
    """The linear phase that an echo at this offset gives the framed image."""
    cycles = []
    for at, encoded, start, kept, side in zip(
        offset, framing.encoded, framing.start, framing.kept, framing.shape, strict=True
    ):
        position = start + kept // 2 - encoded // 2 + (torch.arange(side) - side // 2) * (kept / side)
        cycles.append(at * position / encoded)
    return torch.exp(2j * math.pi * (cycles[0][:, None] + cycles[1]))


def difference(first: Offset, second: Offset) -> Offset:
    return tuple(a - b for a, b in zip(first, second, strict=True))


def _shifted(measured: Measured, offset: Offset) -> Measured:
    def shift(values: Tensor) -> Tensor:
        return values.roll([-at for at in offset], (-2, -1))

    return replace(measured, kspace=shift(measured.kspace), mask=shift(measured.mask))


def _mean_frequency(maps: Tensor) -> Offset:
    turns = torch.stack([(maps * maps.roll(1, axis).conj()).sum().angle() for axis in (-2, -1)]) / (2 * math.pi)
    return tuple(round(turn * side) for turn, side in zip(turns.tolist(), maps.shape[-2:], strict=True))
