"""Which image each readout belongs to, and where it lies in k-space, by ISMRMRD's counters.

`average` is averaged over. `segment` only says in which shot a line was taken.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from tfpnp.errors import require
from tfpnp.mri.io.encoding import Axis
from tfpnp.mri.io.geometry import spatial_order
from tfpnp.mri.io.scan import check_size

APART = ("set", "phase", "repetition", "contrast", "slice")
MOST_DROPPED = 0.25  # The share of lines that may lie past the matrix, as when whole shots overrun it.
NEAR_CENTRE = 4  # Lines.
SPARSE_CENTRE = 0.6
COMPLETE = 0.8  # A frame with less than this share of the usual number of lines is reported.
MOST_NAMED = 3


@dataclass(frozen=True)
class Numbering:
    """values: for each axis that is kept apart, its counter's values in order. counters: those of every readout."""

    values: dict[str, np.ndarray]
    counters: dict[str, np.ndarray]

    @property
    def stack(self) -> dict[str, int]:
        return {name: len(values) for name, values in self.values.items()}

    def frames(self) -> np.ndarray:
        """Each readout's flat index in the stack, or −1 if it is in none."""
        frames = np.zeros(len(self.counters["slice"]), int)
        for name, values in self.values.items():
            ranks = np.full(2**16, -1)
            ranks[values] = np.arange(len(values))
            rank = ranks[self.counters[name]]
            frames = np.where((frames < 0) | (rank < 0), -1, frames * len(values) + rank)
        return frames

    def counters_of(self, frame: int) -> dict[str, int]:
        position = np.unravel_index(frame, tuple(self.stack.values()))
        return {name: int(values[at]) for (name, values), at in zip(self.values.items(), position, strict=True)}


def number_frames(heads: np.ndarray, image: np.ndarray) -> Numbering:
    """Slices come in spatial order, whatever the order in which they were taken."""
    counters = _user_counters(heads["idx"], image) | {name: heads["idx"][name] for name in APART}
    values = {name: np.unique(counter[image]) for name, counter in counters.items()}
    values = {name: found for name, found in values.items() if len(found) > 1 or name == "slice"}
    check_size(math.prod(map(len, values.values())), 1, (1,))
    firsts = heads[np.flatnonzero(image)[np.unique(counters["slice"][image], return_index=True)[1]]]
    values["slice"] = values["slice"][spatial_order(firsts["position"], firsts["slice_dir"])]
    return Numbering(values, counters)


def _user_counters(counters: np.ndarray, image: np.ndarray) -> dict[str, np.ndarray]:
    """Those that tell images apart: most lines come again with another value. Others only label lines."""
    columns = [counters[name][image] for name in (*APART, "average", "kspace_encode_step_1", "kspace_encode_step_2")]
    apart = {}
    for number, user in enumerate(counters["user"].T):
        if np.ptp(user[image]) and _distinct([*columns, user[image]]) >= 1.5 * _distinct(columns):
            apart[f"user{number}"] = user
            columns.append(user[image])
    return apart


def _distinct(columns: list[np.ndarray]) -> int:
    return len(np.unique(np.stack(columns, 1), axis=0))


def line_positions(counter: np.ndarray, image: np.ndarray, axis: Axis, size: int) -> np.ndarray:
    """Each line's index along a phase axis, with the header's centre line at the middle of the grid.

    The counters stand as they are if only then every line fits. Otherwise the outermost may lie past the grid.
    """
    counter = counter.astype(int)
    last = int(counter[image].max())
    centred = counter + size // 2 - (axis.centre or max(size, last + 1) // 2)
    outside = (centred[image] < 0) | (centred[image] >= size)
    if outside.any() and last < size:
        return counter
    require(outside.mean() <= MOST_DROPPED, f"it has lines up to {last}, but its header has a matrix of {size} lines")
    return centred


def without_incomplete(
    numbering: Numbering, lines: np.ndarray, offsets: np.ndarray, filling: np.ndarray
) -> tuple[Numbering, np.ndarray]:
    """Leave out frames that lack the centre of k-space, and warn of them and of any with few lines.

    lines, filling: which readouts are image lines, and which fill their gaps. offsets: (readouts, 2) from the centre.
    Returns the numbering less each phase or repetition with no whole frame, and the readouts that are left out.
    """
    frames, shape = numbering.frames(), tuple(numbering.stack.values())

    def count(chosen: np.ndarray) -> np.ndarray:
        distinct = np.unique(np.column_stack([frames, offsets])[chosen & (frames >= 0)], axis=0)
        return np.bincount(distinct[:, 0], minlength=math.prod(shape))

    found = count(lines)
    near = count((lines | filling) & (np.abs(offsets).max(1) <= NEAR_CENTRE))
    usual = int(np.quantile(found[found > 0], 0.5, method="higher"))
    usual_near = np.quantile(near[found > 0], 0.5, method="higher")
    few = found < COMPLETE * usual
    # A frame that is merely more accelerated than the others is no sparser at its centre than elsewhere.
    hollow = (usual_near > 1) & (near < SPARSE_CENTRE * usual_near * found / usual)
    lacking = (found == 0) | ((found < usual) & hollow)
    for chosen, outcome in ((lacking, "left out, lacking the centre of k-space"), (few & ~lacking, "with few lines")):
        reported = np.flatnonzero(chosen).tolist()
        names = [f"{_name(numbering, frame)} ({found[frame]} of {usual} lines)" for frame in reported]
        if names:
            more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
            warnings.warn(f"{outcome}: {'; '.join(names[:MOST_NAMED])}{more}", RuntimeWarning, stacklevel=2)

    values = dict(numbering.values)
    for axis, name in enumerate(list(values)[:-1]):
        values[name] = values[name][~np.moveaxis(lacking.reshape(shape), axis, 0).reshape(shape[axis], -1).all(1)]
    return Numbering(values, numbering.counters), (frames >= 0) & lacking[frames]


def _name(numbering: Numbering, frame: int) -> str:
    counters = numbering.counters_of(frame)
    return ", ".join(f"{name} {value}" for name, value in counters.items() if numbering.stack[name] > 1)
