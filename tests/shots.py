"""Small scans with a trajectory, computed by the direct sum."""

import numpy as np
from helpers import phantom
from scans import readout

from tfpnp.mri.simulation import coil_maps, smooth_phase
from tfpnp.tuning.controllers import Schedule

GOLDEN = np.pi * (np.sqrt(5) - 1) / 2
LEAST_SQUARES = {"solver": "cg_sense", "denoiser": "tv", "policy": Schedule(1, mu=1e-3)}
GRIDDING = {"solver": "zero_filled", "denoiser": "tv"}


def spokes(count, shape, *, first=0, step=0.5, start=-0.5):
    """Golden-angle spokes in cycles per field of view."""
    angles, radii = GOLDEN * (first + np.arange(count)), np.arange(start, 0.5, step / max(shape))
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)[:, None] * shape


def arms(count, shape, turns, power=1.0):
    time = np.linspace(0, 1, int(3 * turns * max(shape)))
    points = 0.5 * time**power * np.exp(2j * np.pi * (turns * time + np.arange(count)[:, None] / count))
    return np.stack([points.real, points.imag], -1) * shape


def direct_sum(images, trajectory, view=None):
    """(coils, shots, samples) of (coils, height, width) images, for a trajectory in cycles across the view."""
    view = view or images.shape[1:]
    rows, columns = (
        np.exp(-2j * np.pi * trajectory[..., axis].reshape(-1, 1) * (np.arange(side) - side // 2) / view[axis])
        for axis, side in enumerate(images.shape[1:])
    )
    samples = ((rows @ images) * columns).sum(2) / np.sqrt(np.prod(view))
    return samples.reshape(len(images), *trajectory.shape[:-1]).astype(np.complex64)


def coil_images(shape, coils, seed=0):
    rng = np.random.default_rng(seed)
    maps = coil_maps(shape, coils, rng) if coils > 1 else 1
    return (phantom(shape, seed)[None] * smooth_phase(shape, rng) * maps).numpy()


def scan(trajectory, shape, coils=3, noise=0.002, seed=0):
    """The k-space and the true magnitude."""
    images = coil_images(shape, coils, seed)
    kspace = direct_sum(images, trajectory)
    kspace += noise * (np.random.default_rng(seed).standard_normal((*kspace.shape, 2)) @ [1, 1j])
    return kspace, np.linalg.norm(images, axis=0)


def shot_readouts(kspace, trajectory, **counters):
    paths = trajectory.astype(np.float32)
    return [readout(kspace[:, shot], line=shot, trajectory=path, **counters) for shot, path in enumerate(paths)]
