"""Slices that are ready to be solved, whether they were sampled on a grid or along a trajectory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

from tfpnp import batches
from tfpnp.mri.calibration.checks import slices_per_batch
from tfpnp.mri.calibration.echo import with_a_common_echo
from tfpnp.mri.calibration.measured import Measured, Offset
from tfpnp.mri.calibration.pipeline import Calibrated, calibrate
from tfpnp.mri.calibration.plausibility import require_real
from tfpnp.mri.framing import Framing


@dataclass(frozen=True)
class Prepared:
    """One slice.

    Attributes:
        calibrated: None if it is empty.
        unit: What its k-space was divided by.
        framing: The scan's.
        coils: The scan's.
        sampled: The share of k-space that was measured.
        echo: As in `Measured`, as is `image_ramp`.
        noise_std: In the scan's units, where weights make the problem's level another.
        gradient_delays: As in `Result`.
    """

    calibrated: Calibrated | None
    unit: float
    framing: Framing
    coils: int
    sampled: float
    echo: Offset = (0, 0)
    image_ramp: Offset = (0, 0)
    noise_std: float | None = None
    gradient_delays: tuple[float, ...] | None = None


# Gives the slices at some positions of a stack, in order, as many at a time as are solved together.
Prepare = Callable[[Iterable[int]], Iterator[list[Prepared]]]


def prepare_cartesian(slices: Iterable[tuple[Measured, float]], *, real: bool) -> Iterator[list[Prepared]]:
    """From the slices and units of `measure_slices`. Only a few are in memory at a time."""
    slices = with_a_common_echo(slices)
    for first in slices:
        size = slices_per_batch(first[0].kspace.shape[1:], first[0].kspace.device)
        chunk = [first, *islice(slices, size - 1)]
        calibrated = []
        for alike in _alike(measured for measured, unit in chunk if unit > 0):
            if real:
                require_real(alike)
            calibrated += calibrate(alike, real=real)
        yield [
            Prepared(
                calibrated=calibrated.pop(0) if unit > 0 else None,
                unit=unit,
                framing=measured.framing,
                coils=measured.kspace.shape[1],
                sampled=float(measured.mask.float().mean()),
                echo=measured.echo,
                image_ramp=measured.image_ramp,
            )
            for measured, unit in chunk
        ]


def _alike(slices: Iterable[Measured]) -> Iterator[Measured]:
    """Join neighbours that share a mask."""
    for _, group in groupby(slices, lambda one: (batches.layout(one), one.mask.numpy().tobytes())):
        alike = list(group)
        yield replace(batches.join(alike), mask=alike[0].mask)
