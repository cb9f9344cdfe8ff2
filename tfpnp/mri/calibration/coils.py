"""Whitening and compressing coils."""

import math

import torch
from torch import Tensor

FEWEST_VIRTUAL_COILS = 12
NEGLIGIBLE = 1e-5  # Of the strongest component's energy.


def mix(matrix: Tensor, coil_data: Tensor) -> Tensor:
    """Apply (..., new, coils) matrices to (..., coils, height, width) data."""
    return (matrix @ coil_data.flatten(-2)).unflatten(-1, coil_data.shape[-2:])


def whitening(covariance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For (batch, coils, coils) covariances E[n nᴴ]: matrices that whiten, their inverses, and the noise level after.

    That level, for each of the real and imaginary parts, is the root mean square of the coils' own. Directions
    with next to no noise, such as a dead coil's, are weighted as if they had a small share of it.
    """
    values, vectors = torch.linalg.eigh(covariance.to(torch.complex128))
    mean = values.mean(1, keepdim=True)
    gains = torch.where(mean > 0, (values / mean).clamp_min(1e-4), 1).rsqrt()[:, None]
    forward, backward = ((vectors * gain) @ vectors.mH for gain in (gains, 1 / gains))
    return forward.cfloat(), backward.cfloat(), (mean[:, 0].clamp_min(0) / 2).sqrt().float()


def principal_components(samples: Tensor) -> tuple[Tensor, Tensor]:
    """(batch, coils, coils) unitary matrices whose rows are the components, and their energies, strongest first.

    Both are on the host.
    """
    flat = samples.flatten(2).to(torch.complex128)
    energies, vectors = (part.flip(-1) for part in torch.linalg.eigh((flat @ flat.mH).cpu()))
    return with_a_fixed_phase(vectors.mH).to(torch.complex64), energies


def with_a_fixed_phase(rows: Tensor) -> Tensor:
    """An eigenvector's phase is arbitrary. Making its largest entry real keeps the image's phase repeatable."""
    return rows * rows.gather(-1, rows.abs().argmax(-1, keepdim=True)).sgn().conj()


def compression(samples: Tensor, noise_std: Tensor) -> Tensor:
    """(batch, virtual, coils) matrices with orthonormal rows: the components that hold more signal than noise.

    The batch keeps as many as its richest slice needs, so that it stays one batch.
    """
    components, energies = principal_components(samples)
    coils, count = samples.flatten(2).shape[1:]
    if coils <= FEWEST_VIRTUAL_COILS:
        return components
    largest_of_noise = 2 * noise_std[:, None] ** 2 * (math.sqrt(coils) + math.sqrt(count)) ** 2
    needed = (energies > torch.maximum(2 * largest_of_noise, NEGLIGIBLE * energies[:, :1])).sum(1).max()
    return components[:, : max(int(needed), FEWEST_VIRTUAL_COILS)]
