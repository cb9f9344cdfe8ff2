"""Placing readouts on a grid. ISMRMRD and Siemens files both come here, with ISMRMRD's acquisition headers."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from ismrmrd.constants import ACQ_IS_PHASECORR_DATA

from tfpnp.errors import require
from tfpnp.mri.io.averages import mean_of
from tfpnp.mri.io.counters import MOST_DROPPED, line_positions, number_frames, without_incomplete
from tfpnp.mri.io.encoding import Header
from tfpnp.mri.io.flags import flagged, sort_readouts
from tfpnp.mri.io.frames import Frames, scan_of
from tfpnp.mri.io.geometry import are_directions
from tfpnp.mri.io.scan import Scan, Slice, check_size, check_volume, sizes_in_words

# From the numbers of some readouts, in rising order, to their (coils, samples) as stored.
ReadSamples = Callable[[np.ndarray], Iterator[np.ndarray]]

NO_COUNTERS = "its lines have no counters, so their places in k-space are unknown"


def readout_scan(path: Path, kind: str, header: Header, heads: np.ndarray, read_samples: ReadSamples) -> Scan:
    readouts = _Readouts(header, heads, read_samples)
    stack, coils = readouts.numbering.stack, readouts.roles.coils
    grid = {name: size for name, size in zip("xyz", readouts.grid, strict=True) if size > 1 or name != "z"}
    frames = Frames(stack, coils, grid, readouts.frame, *readouts.placement())
    layout = f"{kind}, {sizes_in_words(stack | {'coil': coils} | grid)}"
    return replace(scan_of(path, frames, readouts.roles.encoding, layout), details=header.details)


class _Readouts:
    """The headers of all readouts are kept; their samples are read when needed."""

    def __init__(self, header: Header, heads: np.ndarray, read_samples: ReadSamples) -> None:
        self.header, self.heads, self.read_samples = header, heads, read_samples
        self.roles = roles = sort_readouts(heads, header)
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

    def placement(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Each frame's centre and directions, if the file has them."""
        numbers = np.flatnonzero(self.roles.image)
        stack = self.numbering.stack
        # A frame with no lines lies where its slice does.
        values, firsts = np.unique(self.heads["idx"]["slice"][numbers], return_index=True)
        of_slices = numbers[firsts[np.searchsorted(values, self.numbering.values["slice"])]]
        chosen = np.resize(of_slices, math.prod(stack.values()))
        frames, firsts = np.unique(self.frames[numbers], return_index=True)
        chosen[frames[frames >= 0]] = numbers[firsts[frames >= 0]]
        heads = self.heads[chosen]
        directions = np.stack([heads[name] for name in ("read_dir", "phase_dir", "slice_dir")], 1).astype(float)
        if not (are_directions(directions) and np.isfinite(heads["position"]).all()):
            return None, None
        if stack["slice"] > 1 and not (np.ptp(heads["position"], axis=0).any() or np.ptp(directions, axis=0).any()):
            return None, None  # All slices lie in one place, so the converter left these fields at their defaults.
        # Siemens' directions hold for a forward transform from k-space, so our inverse one runs against them.
        return heads["position"].astype(float), -directions if self.header.from_siemens else directions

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
        """The noise scans' covariance, at the bandwidth of the chosen lines and after their averaging."""
        if self._noise is None or not chosen.any():
            return None
        dwell, noise_dwell = (np.median(self.heads["sample_time_us"][some]) for some in (chosen, self.roles.noise))
        averages = np.median(np.unique(self.steps[chosen], axis=0, return_counts=True)[1])
        bandwidth = noise_dwell / dwell if noise_dwell > 0 and dwell > 0 else 1
        return self._noise * bandwidth / self.header.noise_bandwidth / averages

    @cached_property
    def _noise(self) -> np.ndarray | None:
        coils = self.roles.coils
        samples = np.concatenate([np.zeros((coils, 0)), *(line for _, line, _ in self._lines(self.roles.noise))], 1)
        if samples.shape[1] < 4 * coils or not samples.any():
            return None
        return samples @ samples.conj().T / samples.shape[1]

    def _assemble(self, chosen: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(coils, x, y) or (coils, x, y, z), with the mean of the readouts at each place."""
        width, *phases = self.grid
        chosen = chosen & ((steps >= 0) & (steps < phases)).all(1)
        total = np.zeros((*phases, self.roles.coils, width), np.complex64)
        count = np.zeros((*phases, 1, width), np.float32)
        for number, line, echo in self._lines(chosen):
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

    def _lines(self, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray, int]]:
        """Each chosen readout's number, its samples in the grid's direction less the discarded ends, and its centre."""
        numbers = np.flatnonzero(chosen)
        fields = self.heads[["discard_pre", "discard_post", "center_sample"]][numbers].tolist()
        readouts = zip(numbers.tolist(), self.read_samples(numbers), fields, strict=True)
        for number, stored, (before, after, centre) in readouts:
            stop = stored.shape[1] - after
            if self.roles.reversed[number]:
                yield number, stored[:, before:stop][:, ::-1], stop - centre
            else:
                yield number, stored[:, before:stop], centre - before
