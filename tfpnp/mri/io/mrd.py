"""ISMRMRD .h5 files."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from tfpnp.errors import require
from tfpnp.mri.io.acquisitions import Acquisitions
from tfpnp.mri.io.header import read_header
from tfpnp.mri.io.readouts import readout_scan
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.io.shot_readouts import shot_readout_scan
from tfpnp.mri.io.shots import TrajectoryOptions
from tfpnp.mri.io.trajectory import require_finite

READOUTS_AT_ONCE = 256
TRAJECTORIES_CHECKED = 64


def ismrmrd_scan(path: Path, group: str, options: TrajectoryOptions) -> Scan:
    dataset = f"{group}/data"
    with h5py.File(path, "r") as file:
        header = read_header(file[f"{group}/xml"])
        require(dataset in file and len(file[dataset]), "it holds no raw acquisitions")
        records = file[dataset]
        starts = range(0, len(records), READOUTS_AT_ONCE)
        heads = np.concatenate([records[i : i + READOUTS_AT_ONCE]["head"].copy() for i in starts])

    def read_records(numbers: np.ndarray) -> Iterator[np.void]:
        with h5py.File(path, "r") as file:
            for first in range(0, len(numbers), READOUTS_AT_ONCE):
                yield from file[dataset][numbers[first : first + READOUTS_AT_ONCE]]

    def read_samples(numbers: np.ndarray) -> Iterator[np.ndarray]:
        for record in read_records(numbers):
            head = record["head"]
            yield record["data"].view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])

    def read_trajectories(numbers: np.ndarray) -> Iterator[np.ndarray]:
        for record in read_records(numbers):
            yield record["traj"].reshape(record["head"]["number_of_samples"], record["head"]["trajectory_dimensions"])

    acquisitions = Acquisitions(header, heads, read_samples)
    roles = acquisitions.roles
    stored = np.flatnonzero(roles.image & (heads["trajectory_dimensions"] > 1))
    checked = np.sort(np.random.default_rng(0).permutation(stored)[:TRAJECTORIES_CHECKED])
    # Cartesian files may store a trajectory too, and others may have left the header at its default.
    if options.file or (len(stored) and not _are_parallel(read_trajectories(checked))):
        return shot_readout_scan(path, "ISMRMRD", acquisitions, read_trajectories, options)
    return readout_scan(path, "ISMRMRD", acquisitions)


def _are_parallel(paths: Iterator[np.ndarray]) -> bool:
    points = np.concatenate([path[:, :2] - path[:, :2].mean(0) for path in paths])
    require_finite(points)
    along, across = np.linalg.svd(points, compute_uv=False)
    return bool(across <= 0.01 * along)
