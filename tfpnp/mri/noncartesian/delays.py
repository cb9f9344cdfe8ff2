"""Correcting radial scans by where their spokes cross (after Rosenzweig et al., Magnetic Resonance in Medicine 2019).

Gradient delays move a spoke of direction n by S n, for a symmetric matrix S. Eddy currents also turn its phase, and
its strength drifts while the signal is not yet steady.
"""

from dataclasses import replace

import torch
from torch import Tensor

from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.mri.noncartesian.spokes import REACH, Spokes, passing_the_centre
from tfpnp.transforms.algebra import power

MOST_SPOKES = 64  # That delays are estimated from.
GAIN_WEIGHT = 0.1  # Of a difference that all coils share, since that may be no delay's doing.
SEARCH_STEP = 0.25  # Cycles per field of view, as is the next.
NUDGE = 0.02
NEWTON_STEPS = 6
CONVINCING = 0.6  # The share of the spokes' disagreement that may be left with the delays.
GAIN_STEPS = 8
ALIASING = 10.0  # Times the power by which two interpolations differ, that both may be wrong by.
LEAST_GAIN = 0.01  # A smaller departure from 1 is not worth correcting.
STRONGEST = 2.0  # Factor of a correction.


def estimate_delays(shots: Shots) -> Tensor | None:
    """S, in cycles per pixel. None unless the shots are spokes that clearly agree better with it."""
    some = torch.randperm(len(shots.frequencies), generator=torch.Generator().manual_seed(0))[:MOST_SPOKES]
    spokes = Spokes.of(shots.take(some))
    if spokes is None:
        return None
    trials = torch.arange(-REACH, REACH + NUDGE, SEARCH_STEP)[:, None] * torch.tensor([1.0, 1.0, 0.0])
    delays = trials[_disagreement(spokes, trials).norm(dim=1).argmin()]
    nudges = NUDGE * torch.cat([torch.zeros(1, 3), torch.eye(3)])
    for _ in range(NEWTON_STEPS):
        here, *nudged = _disagreement(spokes, delays + nudges)
        jacobian = (torch.stack(nudged, 1) - here[:, None]) / NUDGE
        delays = delays - torch.linalg.lstsq(jacobian, here[:, None], driver="gelsd").solution[:, 0].clamp(-0.5, 0.5)
    fine, rough = (_disagreement(one, torch.stack([0 * delays, delays])) for one in (spokes, spokes.rough))
    without, left = fine.square().sum(1)
    interpolation = (rough - fine).square().sum(1).max()
    convincing = left + interpolation < CONVINCING * without and NUDGE < delays.abs().max() <= REACH
    return _matrix(delays) / max(shots.shape) if convincing else None


def delayed(shots: Shots, delays: Tensor | None) -> Shots:
    """With the trajectory that the gradients truly took."""
    if delays is None:
        return shots
    return replace(shots, frequencies=shots.frequencies + (passing_the_centre(shots)[0] @ delays)[:, None])


def in_samples(shots: Shots, delays: Tensor | None) -> tuple[float, ...]:
    """The delays along the height and the width, and their cross term, in samples of the readout."""
    if delays is None:
        return (0.0, 0.0, 0.0)
    return tuple((delays[(0, 1, 0), (0, 1, 1)] / passing_the_centre(shots)[1].median()).tolist())


def evened(shots: Shots, noise_std: float) -> Shots:
    """Each spoke divided by the complex gain that its crossings show, as far as noise leaves that sure.

    The gains' mean is 1. Shots that are no spokes stay as they are.
    """
    spokes = Spokes.of(shots)
    if spokes is None:
        return shots
    (own,), (others,) = spokes.crossings(torch.zeros(1, 2, 2))
    gains = torch.ones(len(own), dtype=torch.complex64)
    for _ in range(GAIN_STEPS):
        expected = others / gains[spokes.partners, None]
        energy = power(expected).sum(2).mean(1).clamp_min(1e-30)
        fitted = (expected.conj() * own).sum(2).mean(1) / energy
        gains = (gains + fitted) / 2
        gains = gains / (gains.abs().mean() * gains.mean().sgn())
    # What no gain explains counts as noise too, so spokes that disagree in other ways are hardly changed.
    left = power(own - fitted[:, None, None] * expected).mean()
    interpolation = ALIASING * power(spokes.rough.crossings(torch.zeros(1, 2, 2))[0] - own).sum(3).mean()
    doubt = (left + 2 * noise_std**2 + interpolation) / energy + LEAST_GAIN**2
    spread = (power(gains - 1).mean() - doubt.mean()).clamp_min(0)
    certainty = spread / (spread + doubt)
    gains = torch.polar(gains.abs().clamp(1 / STRONGEST, STRONGEST) ** certainty, certainty * gains.angle())
    return replace(shots, kspace=shots.kspace / gains[:, None])


def _disagreement(spokes: Spokes, delays: Tensor) -> Tensor:
    """Real (trials, ·) differences at the crossings, as a share of the values there, for (trials, 3) delays."""
    own, others = spokes.crossings(_matrix(delays))
    size = (power(own) + power(others)).sum((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-20)
    difference, total = (own - others) / size, own + others
    of_gain = total * (total.conj() * difference).sum(3, keepdim=True) / (power(total).sum(3, keepdim=True) + 1e-30)
    return torch.view_as_real(difference - (1 - GAIN_WEIGHT) * of_gain).flatten(1)


def _matrix(delays: Tensor) -> Tensor:
    return delays[..., [0, 2, 2, 1]].unflatten(-1, (2, 2))
