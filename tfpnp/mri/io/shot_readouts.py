"""Readouts with a trajectory, from ISMRMRD and Siemens files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfpnp.errors import require
from tfpnp.mri.io.acquisitions import Acquisitions
from tfpnp.mri.io.arrays import in_parts
from tfpnp.mri.io.counters import number_frames
from tfpnp.mri.io.scan import Scan, Slice, check_volume, sizes_in_words
from tfpnp.mri.io.shot_arrays import open_trajectory
from tfpnp.mri.io.shots import ShotFrames, TrajectoryOptions, shot_scan
from tfpnp.mri.io.trajectory import as_components, holds_weights

# From the numbers of some readouts, in rising order, to the (samples, components) trajectory of each.
ReadTrajectories = Callable[[np.ndarray], Iterator[np.ndarray]]


def shot_readout_scan(
    path: Path, kind: str, acquisitions: Acquisitions, stored: ReadTrajectories | None, options: TrajectoryOptions
) -> Scan:
    """Every readout of a frame is a shot, whatever its line, segment and average. A given trajectory comes first."""
    heads, roles = acquisitions.heads, acquisitions.roles
    read_trajectories = _from_file(options.file, acquisitions) if options.file else stored
    assert read_trajectories
    numbering = number_frames(heads, roles.image)
    frames = np.where(roles.image | roles.embedded, numbering.frames(), -1)
    partitions = heads["idx"]["kspace_encode_step_2"].astype(int)
    is_stack = np.ptp(partitions[roles.image]) > 0
    centre = roles.encoding.axes["z"].centre or max(roles.encoding.axes["z"].encoded, partitions.max() + 1) // 2

    def read(index: int) -> Slice:
        numbers = np.flatnonzero(frames == index)
        numbers = numbers[(roles.image if options.file else roles.image | roles.embedded)[numbers]]
        if not len(numbers):
            return Slice(np.zeros((roles.coils, 0, 0), np.complex64), trajectory=np.zeros((0, 0, 2)))
        kspace, trajectory = _shots(acquisitions, numbers, read_trajectories)
        if trajectory.shape[2] == 3 and holds_weights(trajectory):
            trajectory = trajectory[..., :2]
        if is_stack and not np.ptp(trajectory[..., 2:], axis=1).any():
            levels = np.broadcast_to((partitions[numbers] - centre)[:, None, None], (*trajectory.shape[:2], 1))
            trajectory = np.concatenate([trajectory[..., :2], levels], 2)
        order = np.argsort(heads["idx"]["kspace_encode_step_1"][numbers], kind="stable")
        return Slice(
            kspace[:, order], covariance=acquisitions.covariance(frames == index), trajectory=trajectory[order]
        )

    shot_frames = ShotFrames(numbering.stack, roles.coils, read, *acquisitions.placement(numbering))
    layout = f"{kind}, {sizes_in_words(numbering.stack | {'coil': roles.coils})}"
    return replace(shot_scan(path, shot_frames, layout, options, roles.encoding), details=acquisitions.header.details)


def _shots(
    acquisitions: Acquisitions, numbers: np.ndarray, read_trajectories: ReadTrajectories
) -> tuple[np.ndarray, np.ndarray]:
    """Without their discarded ends. Shorter readouts are filled with zeros at their last position."""
    heads = acquisitions.heads[numbers]
    starts, stops = heads["discard_pre"].astype(int), heads["number_of_samples"].astype(int) - heads["discard_post"]
    require((stops > starts).all(), "it has a readout whose samples are all to be discarded")
    length = int((stops - starts).max())
    check_volume((acquisitions.roles.coils, len(numbers), length))
    kspace, paths = np.zeros((acquisitions.roles.coils, len(numbers), length), np.complex64), []
    readouts = zip(acquisitions.read_samples(numbers), read_trajectories(numbers), starts, stops, strict=True)
    for shot, (samples, path, start, stop) in enumerate(readouts):
        fits = len(path) in (samples.shape[1], stop - start)
        require(fits, f"a trajectory of {len(path)} samples does not fit a readout of {samples.shape[1]}")
        path = path[start:stop] if len(path) == samples.shape[1] else path
        kspace[:, shot, : stop - start] = samples[:, start:stop]
        paths.append(path[np.arange(length).clip(max=len(path) - 1)])
    require(len({path.shape for path in paths}) == 1, "its readouts have trajectories with different components")
    return kspace, as_components(np.stack(paths))


def _from_file(file: Path, acquisitions: Acquisitions) -> ReadTrajectories:
    """Its shots are the image's readouts in the order taken, or else are numbered by the line counter."""
    named, image = open_trajectory(file), acquisitions.roles.image
    stack, read = in_parts(named.array, named.names, ("shot", "sample", "component"))
    shots = np.concatenate([read(index) for index in range(np.prod(list(stack.values())))])
    shots = as_components(shots if "component" in named.sizes else shots[..., 0])
    lines = acquisitions.heads["idx"]["kspace_encode_step_1"].astype(int)
    if len(np.unique(lines[image])) == lines[image].max() + 1 == len(shots):
        return lambda numbers: iter(shots[lines[numbers]])
    require(len(shots) == image.sum(), f"a trajectory of {len(shots)} shots does not fit its {image.sum()} readouts")
    order = image.cumsum() - 1
    return lambda numbers: iter(shots[order[numbers]])
