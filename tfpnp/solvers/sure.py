"""Soft thresholds chosen by Stein's unbiased risk estimate."""

import torch
from torch import Tensor

from tfpnp.transforms.subbands import Subbands


@torch.no_grad()
def sure_thresholds(basis: Subbands, noisy: Tensor, variance: Tensor) -> Tensor:
    """(batch, subbands, 1, 1) for complex coefficients with these variances E|noise|².

    Each minimises Σ_{|r| ≤ λ} |r|² + Σ_{|r| > λ} (λ² + variance (2 − λ / |r|)) over the magnitudes in its subband.
    """
    thresholds = []
    for band, variances in zip(basis.unpack(noisy), basis.unpack(variance), strict=True):
        size, order = band.abs().flatten(1).sort(1)
        tau = variances.flatten(1).gather(1, order)
        count, total, weighted = (_above(v) for v in (torch.ones_like(size), tau, tau / size.clamp_min(1e-12)))
        risk = size.square().cumsum(1) + count * size**2 + 2 * total - size * weighted
        thresholds.append(size.gather(1, risk.argmin(1, keepdim=True)))
    return torch.cat(thresholds, 1)[..., None, None]


def _above(values: Tensor) -> Tensor:
    """The sum of the entries after each."""
    return torch.nn.functional.pad(values[:, 1:].flip(1).cumsum(1).flip(1), (0, 1))
