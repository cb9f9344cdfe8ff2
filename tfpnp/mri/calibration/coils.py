"""Whitening and compressing coils."""

import torch
from torch import Tensor

VIRTUAL_COILS = 12


def mix(matrix: Tensor, coil_data: Tensor) -> Tensor:
    """Apply (batch, new, coils) matrices to (batch, coils, height, width) data."""
    return (matrix @ coil_data.flatten(2)).unflatten(2, coil_data.shape[2:])


def whitening(covariance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For (batch, coils, coils) covariances E[n nᴴ]: matrices that whiten, their inverses, and the noise level after.

    That level, for each of the real and imaginary parts, is the root mean square of the coils' own. Directions
    with next to no noise, such as a dead coil's, are weighted as if they had a small share of it.
    """
    values, vectors = torch.linalg.eigh(covariance.to(torch.complex128))
    mean = values.mean(1, keepdim=True)
    gains = torch.where(mean > 0, (values / mean).clamp_min(1e-2), 1).rsqrt()[:, None]
    forward, backward = ((vectors * gain) @ vectors.mH for gain in (gains, 1 / gains))
    return forward.cfloat(), backward.cfloat(), (mean[:, 0].clamp_min(0) / 2).sqrt().float()


def compression(samples: Tensor) -> Tensor:
    """(batch, virtual, coils) matrices with orthonormal rows: the strongest principal components of the coils."""
    flat = samples.flatten(2).to(torch.complex128)
    vectors = torch.linalg.eigh(flat @ flat.mH).eigenvectors.flip(2)[:, :, :VIRTUAL_COILS]
    # An eigenvector's phase is arbitrary. Making its largest entry real keeps the image's phase repeatable.
    return (vectors * vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sgn().conj()).mH.cfloat()
