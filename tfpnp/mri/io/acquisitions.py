"""ISMRMRD .h5 files: readouts in any order, placed on a grid by their counters."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from ismrmrd import constants as flag

from tfpnp.errors import require
from tfpnp.mri.io.arrays import slices_of_volumes
from tfpnp.mri.io.header import read_encodings
from tfpnp.mri.io.hybrid import along_readout
from tfpnp.mri.io.scan import Scan, Slice, check_size

APART = ("set", "phase", "repetition", "contrast", "slice")
NOT_IMAGE = (
    flag.ACQ_IS_NOISE_MEASUREMENT,
    flag.ACQ_IS_NAVIGATION_DATA,
    flag.ACQ_IS_PHASECORR_DATA,
    flag.ACQ_IS_HPFEEDBACK_DATA,
    flag.ACQ_IS_DUMMYSCAN_DATA,
    flag.ACQ_IS_RTFEEDBACK_DATA,
    flag.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    flag.ACQ_IS_PHASE_STABILIZATION,
)
READOUTS_AT_ONCE = 256


def ismrmrd_scan(path: Path, group: str) -> Scan:
    """Slices, contrasts, repetitions, phases and sets stay apart; readouts at one position are averaged."""
    file = _Readouts(path, group)
    encoding, (width, *phases) = file.encoding, file.grid
    if phases[1] == 1:
        framing = encoding.framing("xy", (width, phases[0]))

        def read(index: int) -> Slice:
            reference = file.reference(index)
            plane = None if reference is None else reference[..., 0]
            return Slice(file.image(index)[..., 0], None, plane, file.covariance(index))

        return Scan(path, file.stack, file.coils, framing, read, voxel_size=encoding.voxel("xyz"))

    readout, plane = encoding.framing("x", (width,)), encoding.framing("yz", tuple(phases))
    count, layout = readout.kept[0], ((file.coils, *file.grid), readout.start[0], readout.kept[0])
    image, separate = along_readout(file.image, *layout), along_readout(file.separate_reference, *layout)

    def read_hybrid(index: int) -> Slice:
        return Slice(
            image(index), None, separate(index) if file.separate.any() else None, file.covariance(index // count)
        )

    voxel = encoding.voxel("yzx")
    voxel = voxel and (voxel[0], voxel[1], voxel[2] * readout.shape[0] / count)
    return Scan(path, slices_of_volumes(file.stack, count), file.coils, plane, read_hybrid, voxel_size=voxel)


class _Readouts:
    """The headers of all readouts are kept; their samples are read when needed."""

    def __init__(self, path: Path, group: str) -> None:
        self.path, self.dataset = path, f"{group}/data"
        with h5py.File(path, "r") as file:
            self.encodings = read_encodings(np.asarray(file[f"{group}/xml"][()]).item())
            require(self.dataset in file and len(file[self.dataset]), "it holds no raw acquisitions")
            records = file[self.dataset]
            starts = range(0, len(records), READOUTS_AT_ONCE)
            self.heads = np.concatenate([records[i : i + READOUTS_AT_ONCE]["head"].copy() for i in starts])
        self._sort_readouts()
        self._lay_out()

    def _sort_readouts(self) -> None:
        usable = ~self._flagged(*NOT_IMAGE)
        calibration = self._flagged(flag.ACQ_IS_PARALLEL_CALIBRATION)
        calibration &= ~self._flagged(flag.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
        # Some converters set the surface-coil flag on image lines, so it counts only where no other line exists.
        self.second_choice = calibration | self._flagged(flag.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA)
        spaces = self.heads["encoding_space_ref"]
        used = np.unique(spaces[usable & ~self.second_choice]).tolist() or np.unique(spaces[usable]).tolist()
        require(used, "it holds no image lines, only noise or other scans")
        require(len(used) == 1, f"its image lines belong to encodings {used}; only one is supported")
        require(spaces[usable].max() < len(self.encodings), "its header lacks an encoding that its lines refer to")
        self.encoding = self.encodings[used[0]]
        self.encoding.require_cartesian()
        apart = self.encoding.text("parallelImaging/calibrationMode") in ("separate", "external")
        self.separate = usable & calibration & (apart | (spaces != used[0]))
        self.lines = usable & ~self.separate & (spaces == used[0])
        coils = np.unique(self.heads["active_channels"][self.lines]).tolist()
        require(len(coils) == 1, f"its image lines have different numbers of coils: {coils}")
        self.coils = coils[0]

    def _lay_out(self) -> None:
        self.grid = tuple(self.encoding.size("encodedSpace", axis) or int(axis == "z") for axis in "xyz")
        check_size(self.grid[2], self.coils, self.grid[:2])
        self.steps = np.stack([self._positions(1), self._positions(2)], 1)
        counters = self.heads["idx"]
        values = {name: np.unique(counters[name][self.lines]) for name in APART}
        self.stack = {name: len(found) for name, found in values.items() if len(found) > 1 or name == "slice"}
        ranks = [np.searchsorted(values[name], counters[name]) for name in self.stack]
        self.frame = np.ravel_multi_index(ranks, tuple(self.stack.values()), mode="clip")

    def _positions(self, step: int) -> np.ndarray:
        """Each line's index along a phase axis, with the header's centre line at the middle of the grid."""
        size, chosen = self.grid[step], self.lines | self.separate
        counter = self.heads["idx"][f"kspace_encode_step_{step}"].astype(int)
        shifts = np.array([size // 2 - (encoding.limit(step, "center") or size // 2) for encoding in self.encodings])
        centred = counter + shifts.take(self.heads["encoding_space_ref"], mode="clip")
        positions = centred if centred[chosen].min() >= 0 and centred[chosen].max() < size else counter
        require(positions[chosen].max() < size, f"it has line {positions[chosen].max()} on an axis of {size} lines")
        return positions

    def image(self, index: int) -> np.ndarray:
        return self._assemble(self.lines & (self.frame == index))

    def reference(self, index: int) -> np.ndarray | None:
        """A separate calibration scan, or else the mean over repetitions, whose lines may interleave."""
        if self.separate.any():
            return self.separate_reference(index)
        if "repetition" not in self.stack or self._has_centre(index):
            return None
        return self._assemble(self.lines & self._same(index, "slice", "contrast", "set"))

    def separate_reference(self, index: int) -> np.ndarray:
        own = self.separate & (self.frame == index)
        return self._assemble(own if own.any() else self.separate & self._same(index, "slice"))

    def _has_centre(self, index: int) -> bool:
        middle = self.grid[1] // 2
        return bool(np.isin(np.arange(middle - 3, middle + 3), self.steps[self.lines & (self.frame == index), 0]).all())

    def _same(self, index: int, *names: str) -> np.ndarray:
        counters = self.heads["idx"]
        own = counters[self.lines & (self.frame == index)]
        return np.all([np.isin(counters[name], own[name]) for name in names], 0)

    def covariance(self, index: int) -> np.ndarray | None:
        """The noise scans' covariance, at the image lines' dwell time and after their averaging."""
        chosen = self.lines & (self.frame == index)
        if self._noise is None or not chosen.any():
            return None
        covariance, noise_dwell = self._noise
        dwell = float(np.median(self.heads["sample_time_us"][chosen]))
        averages = np.median(np.unique(self.steps[chosen], axis=0, return_counts=True)[1])
        return covariance * (noise_dwell / dwell if noise_dwell > 0 and dwell > 0 else 1) / averages

    @cached_property
    def _noise(self) -> tuple[np.ndarray, float] | None:
        chosen = self._flagged(flag.ACQ_IS_NOISE_MEASUREMENT) & (self.heads["active_channels"] == self.coils)
        samples = np.concatenate([np.zeros((self.coils, 0)), *(line for _, line in self._samples(chosen))], 1)
        if samples.shape[1] < 4 * self.coils or not samples.any():
            return None
        return samples @ samples.conj().T / samples.shape[1], float(np.median(self.heads["sample_time_us"][chosen]))

    def _assemble(self, chosen: np.ndarray) -> np.ndarray:
        """(coils, x, y, z)."""
        width, place = self.grid[0], np.ravel_multi_index(tuple(self.steps.T), self.grid[1:], mode="clip")
        chosen = chosen & ~(self.second_choice & np.isin(place, place[chosen & ~self.second_choice]))
        total = np.zeros((*self.grid[1:], self.coils, width), np.complex64)
        count = np.zeros((*self.grid[1:], 1, width), np.float32)
        for number, line in self._samples(chosen):
            head, length = self.heads[number], line.shape[1]
            require(length <= width, f"it has a readout of {length} samples on an axis of {width}")
            start = min(max(width // 2 - int(head["center_sample"]) + int(head["discard_pre"]), 0), width - length)
            total[*self.steps[number], :, start : start + length] += line
            count[*self.steps[number], :, start : start + length] += 1
        total /= np.maximum(count, 1)
        return total.transpose(2, 3, 0, 1)

    def _samples(self, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The chosen readouts' numbers and (coils, samples), in the direction of the grid, less the discarded ends."""
        numbers, backwards = np.flatnonzero(chosen), self._flagged(flag.ACQ_IS_REVERSE)
        with h5py.File(self.path, "r") as file:
            for first in range(0, len(numbers), READOUTS_AT_ONCE):
                some = numbers[first : first + READOUTS_AT_ONCE]
                for number, record in zip(some, file[self.dataset][some], strict=True):
                    head = record["head"]
                    line = record["data"].view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])
                    line = line[:, int(head["discard_pre"]) : line.shape[1] - int(head["discard_post"])]
                    yield number, line[:, ::-1] if backwards[number] else line

    def _flagged(self, *flags: int) -> np.ndarray:
        return self.heads["flags"] & np.uint64(sum(1 << (number - 1) for number in flags)) != 0
