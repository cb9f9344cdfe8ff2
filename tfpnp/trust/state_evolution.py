"""The error to expect of a good image, by state evolution (Donoho, Maleki and Montanari 2009).

A Haar coefficient of power v is known up to noise and aliasing of power τ, and a Wiener filter leaves an error of
v τ / (v + τ). The aliasing comes from those very errors, so each subband's τ is a fixed point:
τ = noise + coupling × the subbands' errors. The image stands in for v, and a probe measures the coupling.
"""

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power
from tfpnp.trust.blocks import HaarBlocks

NEWTON_STEPS = 5
UNSEEN = 1e-4  # The least mean eigenvalue that a subband is taken to have.
TINY = 1e-14  # Of powers in normalised units.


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
    haar = HaarBlocks.on(image.device)
    backprojection = problem.backprojection
    coefficients = haar.analyse(
        torch.stack([probe, image, response, backprojection - descent, backprojection, descent])
    )
    sent, received = coefficients[:2], coefficients[2:4]  # The probe and the image, and Aᴴ A applied to each.
    energies = haar.total(power(coefficients))
    count = energies[0].clamp_min(1)  # Of the coefficients inside the support.
    _, of_image, _, _, of_measured, of_descent = energies / count

    gain = (haar.total((sent[0].conj() * received[0]).real) / count).clamp_min(UNSEEN)  # Aᴴ A's mean eigenvalue.
    gains = haar.spread(gain)
    aliasing, own_aliasing = haar.total(power(received.addcmul(gains, sent, value=-1))) / count
    coupling = _coupling(aliasing, own_aliasing, of_image, count) / (gain.mT**2 * count)

    # Noise cannot be more than the weakest subband's measurements.
    least, most = (problem.components * variance for variance in noise_range)
    noise = most.minimum((of_measured / gain).amin(2, keepdim=True)).maximum(least + TINY)

    missed = coefficients[5] * gains.rsqrt()
    signal, left = power(torch.stack([sent[1] + missed, missed]))
    disturbance = haar.spread(_fixed_point(haar, signal, noise / gain, coupling))
    best = signal / (1 + signal / disturbance)
    # A solver that stopped short left more than noise in the residual.
    beyond_noise = (1 - noise * gain / of_descent).clamp_min(0)
    return haar.over_pixels(best.addcmul(left, haar.spread(beyond_noise)), image.shape)


def _coupling(aliasing: Tensor, own_aliasing: Tensor, powers: Tensor, count: Tensor) -> Tensor:
    """(batch, to, from): the power that Aᴴ A scatters into each subband from a unit power in each.

    Gaps in k-space scatter within a subband, and gaps among pixels over all subbands alike. The mixture of the two
    shows in how much of the image's own power, most of which is coarse, is scattered into the finest subband.

    Args:
        aliasing: What is scattered into each subband from white noise.
        own_aliasing: The same from the image, whose subbands have these `powers`.
    """
    sizes = count / count.sum(2, keepdim=True)
    finest, overall = powers[..., -1:], powers @ sizes.mT
    scattered = own_aliasing[..., -1:] / (aliasing[..., -1:] + TINY)
    across = ((scattered - finest) / (overall - finest).clamp_min(TINY)).clamp(0, 1)
    return aliasing.mT * torch.eye(count.shape[2], device=count.device).lerp(sizes, across)


def _fixed_point(haar: HaarBlocks, signal: Tensor, noise: Tensor, coupling: Tensor) -> Tensor:
    """τ = noise + coupling × the total of v τ / (v + τ), by Newton's method from above, where it cannot overshoot."""
    identity = torch.eye(noise.shape[2], device=signal.device)
    disturbance = noise.baddbmm(haar.total(signal), coupling.mT)
    for _ in range(NEWTON_STEPS):
        weights = signal / (signal + haar.spread(disturbance))
        kept, slope = haar.total(torch.stack([weights, weights**2]))
        intercept = noise.baddbmm(disturbance * (kept - slope), coupling.mT)
        step = torch.linalg.solve_ex(identity.addcmul(coupling, slope, value=-1), intercept.mT).result.mT
        disturbance = step.fmin(disturbance).maximum(noise)
    return disturbance
