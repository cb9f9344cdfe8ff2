"""Checking the guess that an axis holds coils, where it might hold slices or frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfpnp.mri.calibration.block import find_block

KERNEL = 5
RANK = 62  # Coils' patches span about 2.5 times the 25 dimensions of one image's, however many coils there are.
UNEXPLAINED = 0.002  # Energy beyond that rank, for each channel. Small loops leave 0.0007, slices of a head 0.005.


def are_different_images(kspace: np.ndarray) -> bool:
    """Whether (channels, height, width) k-space is too varied to be one image seen through smooth coil maps.

    Slices that are nearly alike pass for coils, and so does anything with no fully sampled centre.
    """
    energy = np.square(np.abs(kspace).astype(float)).sum(0)
    if not (np.isfinite(energy).all() and energy.any()):
        return False
    echo = np.unravel_index(energy.argmax(), energy.shape)
    shifts = [size // 2 - at for size, at in zip(energy.shape, echo, strict=True)]
    block = find_block(np.roll(energy, shifts, (0, 1)) > 0)
    if block is None or min(side.stop - side.start for side in block) <= KERNEL:
        return False
    centre = np.roll(kspace, shifts, (1, 2))[:, *block].astype(complex)
    patches = sliding_window_view(centre, (KERNEL, KERNEL), (1, 2)).transpose(1, 2, 0, 3, 4)
    patches = patches.reshape(-1, len(kspace) * KERNEL**2)
    norms = np.linalg.norm(patches, axis=1, keepdims=True)
    spectrum = np.linalg.svd(patches / norms, compute_uv=False) ** 2
    noise = np.mean(np.median(energy[energy > 0]) * KERNEL**2 / norms**2)  # Most samples hold little else.
    return bool(spectrum[RANK:].sum() / spectrum.sum() > UNEXPLAINED * len(kspace) + noise)
