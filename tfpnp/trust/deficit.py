"""The power that a solver has failed to fill in.

An object's detail does not know where the operator looks. If an image has more power where it was measured than
elsewhere at the same spatial frequency, the difference is missing from it. Zero-filling is the extreme case.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2

from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import blur

RINGS = 12
RING_WIDTH = 0.05  # Cycles per pixel.
ENVELOPE_BLUR = 6.0  # Samples of the spectrum.
SIGNIFICANT = 4.0  # Standard errors.
LEAST_EXCESS = 0.1  # Objects' own spectra are this uneven.
TINY = 1e-14


def missing_energy(problem: Problem, image: Tensor, probe: Tensor, response: Tensor) -> Tensor:
    """(batch,): the part of ‖x‖² that the image lacks beyond doubt. `response` is Aᴴ A applied to the white probe."""
    spectrum, sent, received = fft2(torch.stack([image, probe, response]), norm="ortho")
    powers = power(spectrum).sum(1, keepdim=True)
    # Without its smooth envelope, the image's detail can be compared with the probe.
    detail = spectrum * torch.exp(-0.5 * blur((powers + TINY).log(), ENVELOPE_BLUR).real)
    seen = fft2(problem.curvature(ifft2(detail)))
    terms = [(detail.conj() * seen).real, power(detail), (sent.conj() * received).real, power(sent), power(spectrum)]
    ring = _ring_of_each_frequency(image.shape[2:], image.device)
    totals = powers.new_zeros(len(terms), len(image), RINGS).index_add_(2, ring, torch.stack(terms).sum(2).flatten(2))
    detail_seen, detail_total, probe_seen, count, energy = totals[..., 1:].clamp_min(TINY)

    share = (probe_seen / count).clamp(0.01, 1)
    excess = detail_seen / (detail_total * share) - 1
    by_chance = (SIGNIFICANT * ((1 / share - 1) / count).sqrt()).clamp_min(LEAST_EXCESS)
    return (energy * (excess - by_chance).clamp_min(0)).sum(1)


@lru_cache(maxsize=8)
def _ring_of_each_frequency(shape: torch.Size, device: torch.device) -> Tensor:
    radius = torch.hypot(fftfreq(shape[0])[:, None], fftfreq(shape[1]))
    return (radius / RING_WIDTH).long().clamp_max(RINGS - 1).flatten().to(device)
