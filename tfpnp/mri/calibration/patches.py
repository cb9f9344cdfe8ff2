"""The calibration matrix: patches of k-space in all coils, which smooth coil maps confine to a subspace."""

import torch
from torch import Tensor

KERNEL = 6
SLACK = 1.15  # On the largest eigenvalue of noise, since overlapping patches are not independent.


def calibration_matrix(block: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """A matrix for each slice, whose columns are the patches of the block in all coils; and the patches' shape."""
    kernel = tuple(min(KERNEL, (side + 2) // 3) for side in block.shape[2:])
    patches = block.unfold(2, kernel[0], 1).unfold(3, kernel[1], 1).permute(0, 1, 4, 5, 2, 3)
    return patches.flatten(4).flatten(1, 3), kernel


def null_space_power(energies: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(batch,) E|n|² of the noise in matrices of this shape, from their squared singular values in rising order.

    The null space is the most values, from the smallest up, that spread no further than noise of their own mean would
    by the Marchenko-Pastur law (as in Veraart et al., NeuroImage 2016).
    """
    short, long = sorted(shape)
    energies = energies[:, -short:].clamp_min(0)
    rows = torch.arange(1, short + 1, device=energies.device)
    columns = rows + (long - short)
    levels = energies.cumsum(1) / (rows * columns)
    noise_like = energies <= SLACK * levels * (rows.sqrt() + columns.sqrt()) ** 2
    return levels.gather(1, (noise_like * rows).argmax(1, keepdim=True))[:, 0].float()
