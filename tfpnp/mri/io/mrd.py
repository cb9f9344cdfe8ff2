"""ISMRMRD .h5 files."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from tfpnp.errors import require
from tfpnp.mri.io.flags import sort_readouts
from tfpnp.mri.io.header import read_header
from tfpnp.mri.io.readouts import readout_scan
from tfpnp.mri.io.scan import Scan

READOUTS_AT_ONCE = 256
TRAJECTORIES_CHECKED = 64


def ismrmrd_scan(path: Path, group: str) -> Scan:
    dataset = f"{group}/data"
    with h5py.File(path, "r") as file:
        header = read_header(file[f"{group}/xml"])
        require(dataset in file and len(file[dataset]), "it holds no raw acquisitions")
        records = file[dataset]
        starts = range(0, len(records), READOUTS_AT_ONCE)
        heads = np.concatenate([records[i : i + READOUTS_AT_ONCE]["head"].copy() for i in starts])
        with_trajectory = sort_readouts(heads, header).image & (heads["trajectory_dimensions"] > 1)
        if with_trajectory.any():
            _require_parallel(records[np.flatnonzero(with_trajectory)[:TRAJECTORIES_CHECKED]])

    def read_samples(numbers: np.ndarray) -> Iterator[np.ndarray]:
        with h5py.File(path, "r") as file:
            for first in range(0, len(numbers), READOUTS_AT_ONCE):
                for record in file[dataset][numbers[first : first + READOUTS_AT_ONCE]]:
                    head = record["head"]
                    yield record["data"].view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])

    return readout_scan(path, "ISMRMRD", header, heads, read_samples)


def _require_parallel(records: np.ndarray) -> None:
    """Cartesian files may store a trajectory too, and others may have left the header at its default."""
    paths = [record["traj"].reshape(-1, record["head"]["trajectory_dimensions"])[:, :2] for record in records]
    along, across = np.linalg.svd(np.concatenate([path - path.mean(0) for path in paths]), compute_uv=False)
    require(
        across <= 0.01 * along,
        "its readouts have a trajectory that is not Cartesian, though its header says that it is",
    )
