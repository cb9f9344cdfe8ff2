"""Estimating the coils' noise from k-space alone.

Signal can only raise each of the estimates of the noise's power E|n|² here, so the lowest is taken.
"""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from tfpnp.mri.calibration.coils import compression, mix, whitening
from tfpnp.mri.calibration.espirit import calibration_matrix
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import ifft

FEWEST_SAMPLES = 400
QUIETEST = 0.125  # The share of the readout that is taken for background.
AGREEMENT = 1.25


def estimate_covariance(kspace: Tensor, mask: Tensor, block: Tensor | None) -> Tensor:
    """(batch, coils, coils) E[n nᴴ] for (batch, coils, height, width) k-space and a boolean (height, width) mask.

    The noise is taken as white unless the calibration block confirms that the quietest samples are noise alone.
    """
    coils = kspace.shape[1]
    samples, level = _outer_samples(kspace, mask)
    for data, lines in ((kspace, mask), (kspace.mT, mask.T)):
        if (lines == lines[:1]).all():
            samples, background = _background_samples(data, lines[0])
            level = torch.minimum(level, background)
            break
    identity = torch.eye(coils, dtype=kspace.dtype, device=kspace.device)
    level = level.view(-1, 1, 1)
    if block is None or coils < 4:
        return level * identity

    coloured = level * _shrunk_correlation(samples)
    confirmed = level < AGREEMENT * _compressed_power(mix(whitening(coloured)[0], block))
    if confirmed.all():
        return coloured
    return torch.where(confirmed, coloured, torch.minimum(level, _compressed_power(block)) * identity)


def _compressed_power(block: Tensor) -> Tensor:
    return null_space_power(mix(compression(block), block)).view(-1, 1, 1)


def _outer_samples(kspace: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The samples farthest from the centre, where a typical scan has little but noise, and their robust power."""
    rows, columns = (_offsets(side, mask.device) for side in mask.shape)
    radius = (rows[:, None] ** 2 + columns**2).masked_fill(~mask, -1).flatten()
    sampled = int(mask.sum())
    count = min(max(FEWEST_SAMPLES, sampled // 25), max(1, sampled // 3))
    samples = kspace.flatten(2)[:, :, radius.topk(count).indices]
    return samples, power(samples).median(2).values.mean(1) / math.log(2)


def _background_samples(kspace: Tensor, lines: Tensor) -> tuple[Tensor, Tensor]:
    """With whole lines sampled, the outer ones can be resolved along the readout: take the quietest part of it."""
    sampled = lines.nonzero()[:, 0]
    outer = sampled[_offsets(len(lines), lines.device)[sampled].abs().topk(max(1, len(sampled) // 3)).indices]
    hybrid = ifft(kspace[..., outer], (-2,))
    quiet = power(hybrid).mean((1, 3)).topk(math.ceil(QUIETEST * hybrid.shape[2]), largest=False)
    terms = kspace.shape[1] * len(outer)
    samples = hybrid.take_along_dim(quiet.indices[:, None, :, None], 2).flatten(2)
    # That quantile of a mean of noise powers, by Wilson and Hilferty's formula.
    quantile = (1 - 1 / (9 * terms) + NormalDist().inv_cdf(QUIETEST) / (3 * math.sqrt(terms))) ** 3
    return samples, quiet.values[:, -1] / quantile


def _shrunk_correlation(samples: Tensor) -> Tensor:
    """The sample covariance with a mean diagonal of 1, moved towards the identity by its share of sampling error."""
    coils, count = samples.shape[1:]
    identity = torch.eye(coils, device=samples.device)
    excess = samples @ samples.mH / (count * power(samples).mean((1, 2), keepdim=True) + 1e-30) - identity
    return identity + excess * (1 - coils**2 / count / power(excess).sum((1, 2), keepdim=True)).clamp_min(0)


def null_space_power(block: Tensor) -> Tensor:
    """Most singular values of the calibration matrix are noise's alone, and follow the Marchenko-Pastur law."""
    matrix, _ = calibration_matrix(block)
    short, long = sorted(matrix.shape[1:])
    levels = []
    for energies in torch.linalg.svdvals(matrix).square().cpu().numpy():
        rank = 0
        for _ in range(3):  # The level tells how many values are signal, and the others tell the level.
            level = np.median(energies[rank:]) / ((long - rank) * _median_of_law((short - rank) / (long - rank)))
            rank = min(int((energies > level * (math.sqrt(short) + math.sqrt(long)) ** 2).sum()), 2 * short // 3)
        levels.append(level)
    return torch.tensor(levels, dtype=torch.float32, device=block.device)


def _median_of_law(ratio: float) -> float:
    low, high = ((1 + sign * math.sqrt(ratio)) ** 2 for sign in (-1, 1))
    grid = np.linspace(low, high, 2001)[1:-1]
    density = np.sqrt((high - grid) * (grid - low)) / grid
    return float(grid[np.searchsorted(density.cumsum(), density.sum() / 2)])


def _offsets(side: int, device: torch.device) -> Tensor:
    return (torch.arange(side, device=device) - side // 2) / side
