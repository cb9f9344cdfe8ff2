"""Placing readouts on a grid. ISMRMRD and Siemens files both come here, with ISMRMRD's acquisition headers."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from ismrmrd.constants import ACQ_IS_PHASECORR_DATA

from tfpnp.errors import require
from tfpnp.mri.io.acquisitions import Acquisitions
from tfpnp.mri.io.averages import mean_of
from tfpnp.mri.io.counters import MOST_DROPPED, line_positions, number_frames, without_incomplete
from tfpnp.mri.io.flags import flagged
from tfpnp.mri.io.frames import Frames, scan_of
from tfpnp.mri.io.scan import Scan, Slice, check_size, check_volume, sizes_in_words

NO_COUNTERS = "its lines have no counters, so their places in k-space are unknown"


def readout_scan(path: Path, kind: str, acquisitions: Acquisitions) -> Scan:
    acquisitions.roles.encoding.require_cartesian()
    readouts = _Readouts(acquisitions)
    stack, coils = readouts.numbering.stack, readouts.roles.coils
    grid = {name: size for name, size in zip("xyz", readouts.grid, strict=True) if size > 1 or name != "z"}
    frames = Frames(stack, coils, grid, readouts.frame, *acquisitions.placement(readouts.numbering))
    layout = f"{kind}, {sizes_in_words(stack | {'coil': coils} | grid)}"
    return replace(scan_of(path, frames, readouts.roles.encoding, layout), details=acquisitions.header.details)


class _Readouts:
    """Where each readout lies on the grid, and in which frame."""

    def __init__(self, acquisitions: Acquisitions) -> None:
        self.acquisitions = acquisitions
        self.heads = heads = acquisitions.heads
        self.roles = roles = acquisitions.roles
        self.counters = np.stack([heads["idx"][f"kspace_encode_step_{step}"] for step in (1, 2)], 1).astype(int)
        require(np.ptp(self.counters[roles.image], axis=0).any(), NO_COUNTERS)
        axes = roles.encoding.axes
        is_3d = axes["z"].last > 0 or np.ptp(self.counters[roles.image, 1]) > 0
        self.grid = (axes["x"].encoded, axes["y"].encoded, axes["z"].encoded if is_3d else 1)
        check_size(self.grid[2], roles.coils, self.grid[:2])
        check_volume((roles.coils, *self.grid[:2], axes["z"].encoded))

        lines = line_positions(self.counters[:, 0], roles.image, axes["y"], self.grid[1])
        partitions = np.zeros_like(lines)
        if is_3d:
            partitions = line_positions(self.counters[:, 1], roles.image, axes["z"], self.grid[2])
        self.steps = np.stack([lines, partitions], 1)
        offsets = self.steps - np.array(self.grid[1:]) // 2
        numbering = number_frames(heads, roles.image)
        self._check_directions(numbering.frames())
        self.numbering, self.left_out = without_incomplete(numbering, roles.image, offsets, roles.embedded)
        self.frames = self.numbering.frames()

    def _check_directions(self, frames: np.ndarray) -> None:
        """Bipolar echoes are images of their own. Both directions in one image are the mark of EPI."""
        backwards = self.roles.reversed[self.roles.image & (frames == frames[self.roles.image][0])].mean()
        if 1 / 3 < backwards < 2 / 3:
            if flagged(self.heads, ACQ_IS_PHASECORR_DATA).any():
                replace(self.roles.encoding, trajectory="epi").require_supported()
            message = "its lines are read in both directions, as in EPI; a delay between them is not corrected"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def frame(self, index: int) -> Slice:
        own = (self.frames == index) & ~self.left_out
        image, filling = self.roles.image & own, self.roles.embedded & own
        place = self.steps[:, 0] * 2**17 + self.steps[:, 1]
        filling &= ~np.isin(place, place[image])
        chosen, average = image | filling, self.heads["idx"]["average"]
        repeats = [chosen & (average == number) for number in np.unique(average[chosen])] or [chosen]
        reference = self._reference(index)
        kspace = mean_of((self._assemble(repeat, self.steps) for repeat in repeats), reference=reference)
        return Slice(kspace, reference=reference, covariance=self._covariance(image))

    def _reference(self, index: int) -> np.ndarray | None:
        """The separate calibration scan of this slice that has most of the frame's counters, in the middle of the grid.

        Its lines may be counted from 0 or from their place in the image's grid, and no header says which.
        Calibration finds its echo.
        """
        chosen = self.roles.separate
        for name, value in reversed(self.numbering.counters_of(index).items()):
            counter = self.numbering.counters[name]
            if not chosen.any():
                return None
            if value in counter[chosen] or (name == "slice" and self.numbering.stack[name] > 1):
                chosen = chosen & (counter == value)
            else:
                chosen = chosen & (counter == counter[chosen].min())
        if not chosen.any():
            return None
        contrast = self.heads["idx"]["contrast"]
        chosen = chosen & (contrast == contrast[chosen].min())
        middle = (self.counters[chosen].min(0) + self.counters[chosen].max(0) + 1) // 2
        return self._assemble(chosen, self.counters - middle + np.array(self.grid[1:]) // 2)

    def _covariance(self, chosen: np.ndarray) -> np.ndarray | None:
        """After the chosen lines' averaging."""
        covariance = self.acquisitions.covariance(chosen)
        if covariance is None:
            return None
        return covariance / np.median(np.unique(self.steps[chosen], axis=0, return_counts=True)[1])

    def _assemble(self, chosen: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(coils, x, y) or (coils, x, y, z), with the mean of the readouts at each place."""
        width, *phases = self.grid
        chosen = chosen & ((steps >= 0) & (steps < phases)).all(1)
        total = np.zeros((*phases, self.roles.coils, width), np.complex64)
        count = np.zeros((*phases, 1, width), np.float32)
        for number, line, echo in self.acquisitions.lines(chosen):
            length = line.shape[1]
            fits = length - width <= MOST_DROPPED * length
            require(fits, f"it has a readout of {length} samples, but its header has a matrix of {width}")
            low, high = sorted((0, width - length))
            start = min(max(width // 2 - echo, low), high)
            kept = slice(max(start, 0), start + length)
            total[*steps[number], :, kept] += line[:, max(-start, 0) : width - start]
            count[*steps[number], :, kept] += 1
        total /= np.maximum(count, 1)
        volume = total.transpose(2, 3, 0, 1)
        return volume if phases[1] > 1 else volume[..., 0]
