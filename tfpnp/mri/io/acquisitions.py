"""A file's readouts, with ISMRMRD's acquisition headers, and what they say whatever the trajectory."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from tfpnp.mri.io.counters import Numbering
from tfpnp.mri.io.encoding import Header
from tfpnp.mri.io.flags import sort_readouts
from tfpnp.mri.io.geometry import are_directions

# From the numbers of some readouts, in rising order, to their (coils, samples) as stored.
ReadSamples = Callable[[np.ndarray], Iterator[np.ndarray]]


class Acquisitions:
    """The headers of all readouts are kept; their samples are read when needed."""

    def __init__(self, header: Header, heads: np.ndarray, read_samples: ReadSamples) -> None:
        self.header, self.heads, self.read_samples = header, heads, read_samples
        self.roles = sort_readouts(heads, header)

    def placement(self, numbering: Numbering) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Each frame's centre and directions, if the file has them."""
        numbers = np.flatnonzero(self.roles.image)
        stack = numbering.stack
        # A frame with no lines lies where its slice does.
        values, firsts = np.unique(self.heads["idx"]["slice"][numbers], return_index=True)
        of_slices = numbers[firsts[np.searchsorted(values, numbering.values["slice"])]]
        chosen = np.resize(of_slices, math.prod(stack.values()))
        frames, firsts = np.unique(numbering.frames()[numbers], return_index=True)
        chosen[frames[frames >= 0]] = numbers[firsts[frames >= 0]]
        heads = self.heads[chosen]
        directions = np.stack([heads[name] for name in ("read_dir", "phase_dir", "slice_dir")], 1).astype(float)
        if not (are_directions(directions) and np.isfinite(heads["position"]).all()):
            return None, None
        if stack["slice"] > 1 and not (np.ptp(heads["position"], axis=0).any() or np.ptp(directions, axis=0).any()):
            return None, None  # All slices lie in one place, so the converter left these fields at their defaults.
        # Siemens' directions hold for a forward transform from k-space, so our inverse one runs against them.
        return heads["position"].astype(float), -directions if self.header.from_siemens else directions

    def covariance(self, chosen: np.ndarray) -> np.ndarray | None:
        """The noise scans' covariance, at the bandwidth of the chosen lines."""
        if self._noise is None or not chosen.any():
            return None
        dwell, noise_dwell = (np.median(self.heads["sample_time_us"][some]) for some in (chosen, self.roles.noise))
        bandwidth = noise_dwell / dwell if noise_dwell > 0 and dwell > 0 else 1
        return self._noise * bandwidth / self.header.noise_bandwidth

    @cached_property
    def _noise(self) -> np.ndarray | None:
        coils = self.roles.coils
        samples = np.concatenate([np.zeros((coils, 0)), *(line for _, line, _ in self.lines(self.roles.noise))], 1)
        if samples.shape[1] < 4 * coils or not samples.any():
            return None
        return samples @ samples.conj().T / samples.shape[1]

    def lines(self, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray, int]]:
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
