"""Preparing the slices and frames of a scan with a trajectory. The frames of one slice share a calibration."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch

from tfpnp.errors import require
from tfpnp.mri.calibration.checks import Slice, slices_per_batch
from tfpnp.mri.io.frames import TIME_AXES
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.noncartesian.calibration import Calibration
from tfpnp.mri.noncartesian.checks import measure_shots, require_real
from tfpnp.mri.noncartesian.delays import in_samples
from tfpnp.mri.noncartesian.shots import Shots, pooled
from tfpnp.mri.prepared import Prepared
from tfpnp.physics.noncartesian import NonCartesianOperator

MOST_POOLED = 2**23  # Samples. Of a longer series, frames are taken evenly.
MISFIT = 0.15  # Measured scans have had up to 0.03.
WORSE = 1.5  # Times what a frame's own maps leave unexplained of it, which shared ones may,
SLACK = 0.002  # and this share of its energy besides.


@dataclass
class ShotStack:
    """read: a slice of the scan, with whatever the user has added to it."""

    scan: Scan
    read: Callable[[int], Slice]
    device: torch.device
    real: bool = False
    correct_delays: bool = True
    _shared: dict[int, Calibration | None] = field(default_factory=dict)

    def prepare(self, positions: Iterable[int]) -> Iterator[list[Prepared]]:
        """A `Prepare`."""
        slices = map(self._prepared, positions)
        size = slices_per_batch((self.scan.coils, *self.scan.framing.shape), self.device)
        while chunk := list(islice(slices, size)):
            yield chunk

    def shots(self, index: int) -> Shots:
        return measure_shots(self.read(index), self.scan.framing.shape)

    def shared_calibration(self, index: int) -> Calibration | None:
        """That of all frames of this slice. None if there is one frame, or if they prove to be different slices."""
        shape = tuple(self.scan.stack.values())
        position = zip(self.scan.stack, np.unravel_index(index, shape), strict=True)
        over_time = tuple(slice(None) if name in TIME_AXES else at for name, at in position)
        series = np.ravel(np.arange(len(self.scan)).reshape(shape)[over_time]).tolist()
        if len(series) > 1 and series[0] not in self._shared:
            self._shared[series[0]] = self._of_series(series)
        return self._shared.get(series[0])

    def _prepared(self, index: int) -> Prepared:
        shots, framing, coils = self.shots(index), self.scan.framing, self.scan.coils
        if shots.unit == 0:
            return Prepared(None, 0, framing, coils, sampled=0, gradient_delays=in_samples(shots, None))
        if self.real:
            require_real(shots)
        calibration = (shots.maps is None and self.shared_calibration(index)) or self._own_calibration(shots)
        calibrated = calibration.applied_to(shots, self.device, real=self.real)
        assert isinstance(calibrated.problem.operator, NonCartesianOperator)
        return Prepared(
            calibrated=calibrated,
            unit=shots.unit,
            framing=framing,
            coils=coils,
            sampled=float(calibrated.problem.operator.coverage),
            noise_std=calibration.noise_std,
            gradient_delays=in_samples(shots, calibration.delays),
        )

    def _own_calibration(self, shots: Shots) -> Calibration:
        """Delays that were left in on purpose can leave as much unexplained as a wrong trajectory does."""
        calibration = self._calibration(shots)
        require(
            calibration.misfit <= MISFIT or not self.correct_delays,
            f"the trajectory does not fit k-space: no image explains {calibration.misfit:.0%} of its centre; "
            "are its shots in another order, or are they another scan's?",
        )
        return calibration

    def _calibration(self, shots: Shots) -> Calibration:
        return Calibration.of(shots, self.device, correct_delays=self.correct_delays)

    def _of_series(self, series: list[int]) -> Calibration | None:
        size = self.read(series[len(series) // 2]).kspace.size
        stride = max(1, math.ceil(len(series) * size / MOST_POOLED))
        frames = [frame for frame in map(self.shots, series[::stride]) if frame.unit > 0]
        if len(frames) < 2:
            return None
        shared = self._calibration(pooled(frames))
        if shared.misfit > MISFIT:
            return None
        for frame in (frames[0], frames[-1]) if shared.eigenmaps else ():
            unexplained = shared.unexplained(frame)
            if unexplained > SLACK and unexplained > WORSE * self._calibration(frame).unexplained(frame) + SLACK:
                return None
        return shared
