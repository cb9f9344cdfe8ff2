"""The error to expect of a good image, by state evolution (Donoho, Maleki and Montanari 2009).

A Haar coefficient of power v is known up to noise and aliasing of power τ, and a Wiener filter leaves an error of
v τ / (v + τ). The aliasing comes from those very errors, so each subband's τ is a fixed point:
τ = noise + coupling × the subbands' mean errors. The image stands in for v, and a probe measures the coupling.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power
from tfpnp.transforms.subbands import Subbands
from tfpnp.transforms.wavelets import HAAR

NEWTON_STEPS = 6
UNSEEN = 1e-4  # The least mean eigenvalue that a subband is taken to have.
TINY = 1e-14  # Of powers in normalised units.


@dataclass(frozen=True)
class _Bands:
    """Between coefficients (batch, planes, count) and values for each subband (batch, 1, subbands)."""

    index: Tensor

    def total(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(values), 1, HAAR.subbands).index_add_(2, self.index, values.sum(1, keepdim=True))

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(2, self.index)


def expected_error(
    problem: Problem,
    image: Tensor,
    descent: Tensor,
    noise_range: tuple[Tensor, Tensor],
    probe: Tensor,
    response: Tensor,
) -> Tensor:
    """E |error|² at each pixel: real, and shaped like the image.

    Args:
        descent: The data term's negative gradient at the image, Aᴴ (y − A x).
        noise_range: The least and the most that the noise's variance can be, each (batch, 1, 1).
        probe: White, of unit power inside the support.
        response: Aᴴ A applied to the probe.
    """
    basis = Subbands.of(HAAR, image)
    bands = _bands(basis, image.device)
    images = torch.cat([probe, response, image, descent, problem.backprojection])
    sent, received, found, missed, measured = basis.analyse(images)[:, :, 0].chunk(5)

    count = bands.total(power(sent)).clamp_min(1)  # Of the coefficients inside the support.
    gain = (bands.total((sent.conj() * received).real) / count).clamp_min(UNSEEN)  # The mean eigenvalue of Aᴴ A.
    gains = bands.spread(gain)
    aliasing = bands.total(power(received - gains * sent)) / count
    own_aliasing = bands.total(power(measured - missed - gains * found)) / count
    coupling = _coupling(aliasing, own_aliasing, bands.total(power(found)) / count, count) / gain.mT**2

    # Noise cannot be more than the weakest subband's measurements.
    weakest = (bands.total(power(measured)) / (count * gain)).amin(2, keepdim=True)
    least, most = (problem.components * variance for variance in noise_range)
    noise = most.minimum(weakest).maximum(least).clamp_min(TINY)

    missed = missed * gains.rsqrt()
    signal = power(found + missed)
    disturbance = _fixed_point(bands, signal, noise / gain, coupling / count)
    best = signal / (1 + signal / bands.spread(disturbance))

    # A solver that stopped short left more than noise in the residual.
    left = power(missed)
    beyond_noise = (1 - noise * count / bands.total(left).clamp_min(TINY)).clamp_min(0)
    return _spread_over_pixels(basis, best + left * bands.spread(beyond_noise))


def _coupling(aliasing: Tensor, own_aliasing: Tensor, powers: Tensor, count: Tensor) -> Tensor:
    """(batch, to, from): the power that Aᴴ A scatters into each subband from a unit power in each.

    Gaps in k-space scatter within a subband, and gaps among pixels over all subbands alike. The mixture of the two
    shows in how much of the image's own power, most of which is coarse, is scattered into the finest subband.

    Args:
        aliasing: What is scattered into each subband from white noise.
        own_aliasing: The same from the image, whose subbands have these `powers`.
    """
    sizes = count / count.sum(2, keepdim=True)
    finest, overall = powers[..., -1:], (sizes * powers).sum(2, keepdim=True)
    scattered = own_aliasing[..., -1:] / aliasing[..., -1:].clamp_min(TINY)
    across = ((scattered - finest) / (overall - finest).clamp_min(TINY)).clamp(0, 1)
    return aliasing.mT * ((1 - across) * torch.eye(HAAR.subbands, device=count.device) + across * sizes)


def _fixed_point(bands: _Bands, signal: Tensor, noise: Tensor, coupling: Tensor) -> Tensor:
    """τ = noise + coupling × the total of v τ / (v + τ), by Newton's method from above, where it cannot overshoot."""
    identity = torch.eye(HAAR.subbands, device=signal.device)
    disturbance = noise + bands.total(signal) @ coupling.mT
    for _ in range(NEWTON_STEPS):
        kept = signal / (signal + bands.spread(disturbance))
        slope = bands.total(kept**2)
        intercept = disturbance * (bands.total(kept) - slope)
        step = torch.linalg.solve_ex(identity - coupling * slope, noise.mT + coupling @ intercept.mT).result.mT
        disturbance = step.fmin(disturbance).maximum(noise)
    return disturbance


def _spread_over_pixels(basis: Subbands, powers: Tensor) -> Tensor:
    """Each coefficient's power, shared equally by the pixels of its block."""
    pixels, *details = basis.unpack(powers[:, :, None])
    for first in range(0, len(details), 3):
        pixels = F.interpolate(sum(details[first : first + 3], start=pixels), scale_factor=2) / 4
    return pixels[..., : basis.shape[0], : basis.shape[1]]


@lru_cache(maxsize=8)
def _bands(basis: Subbands, device: torch.device) -> _Bands:
    sizes = torch.tensor([rows * columns for rows, columns in basis.shapes])
    return _Bands(torch.repeat_interleave(sizes).to(device))
