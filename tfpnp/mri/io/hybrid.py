"""Turning a Cartesian 3-D scan into slices along its readout."""

from collections.abc import Callable

import numpy as np
import torch

from tfpnp.mri.io.scan import check_volume
from tfpnp.mri.io.stored import recently_loaded
from tfpnp.transforms.fourier import ifft


def along_readout(
    read_volume: Callable[[int], np.ndarray], shape: tuple[int, ...], first: int, count: int
) -> Callable[[int], np.ndarray]:
    """From (coils, x, y, z) k-space by volume, `count` (coils, y, z) slices of each, from position `first` on.

    Lines that were not sampled stay exactly zero.
    """
    check_volume(shape)

    def hybrid(index: int) -> np.ndarray:
        volume = np.array(read_volume(index), dtype=np.complex64, order="C")
        for coil in torch.from_numpy(volume):
            coil.copy_(ifft(coil, (0,)))
        return volume

    return lambda index: recently_loaded(hybrid, index // count)[:, first + index % count].copy()
