"""Gradient delays of radial scans, from the points at which spokes cross (after Rosenzweig et al., MRM 2019).

Delays move a spoke of direction n by S n, for a symmetric matrix S. With the right S, any two spokes have the same value
where they cross. That holds for any object and any coils.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.transforms.algebra import power

LONGEST = 4.0  # Cycles per field of view, as are the next three.
REACH = 2 * LONGEST  # Spokes are interpolated this far to each side of the centre.
WINDOW = 16.0  # Half the width of the interpolating kernel.
FINE_STEP = 1 / 32
MOST_SPOKES = 128
FEWEST_SPOKES = 5
CROSSING = 0.5  # The least sine of the angle between two spokes that are compared.
STRAIGHT = 0.1  # Samples. How far from an even line the middle of a spoke may be.
GAIN_WEIGHT = (
    0.1  # Of a difference that all coils share, since eddy currents and a drifting signal cause such ones too.
)
STEPS = 8
NUDGE = 0.02
CONVINCING = 0.6  # The share of the spokes' disagreement that may be left with the delays.


@dataclass(frozen=True)
class _Spokes:
    """In cycles across the image's longer side.

    directions, origins: (spokes, 2); an origin is a spoke's point nearest the centre of k-space.
    values: (spokes, fine positions, coils), along each spoke about its origin. pairs: (2, count), of spokes that cross.
    """

    directions: Tensor
    origins: Tensor
    values: Tensor
    pairs: Tensor

    def disagreement(self, delays: Tensor) -> Tensor:
        """Real (trials, ·) differences at the crossings, as a share of the values there, for (trials, 3) delays."""
        first, second = self.directions[self.pairs]
        moved = self.origins + self.directions @ _matrix(delays)
        gap = moved[:, self.pairs[1]] - moved[:, self.pairs[0]]
        sine = _cross(first, second)
        one = self._at(self.pairs[0], _cross(gap, second) / sine)
        other = self._at(self.pairs[1], _cross(gap, first) / sine)
        size = (power(one) + power(other)).sum((1, 2), keepdim=True).sqrt()
        difference, mean = (one - other) / size, one + other
        of_gain = mean * (mean.conj() * difference).sum(2, keepdim=True) / (power(mean).sum(2, keepdim=True) + 1e-30)
        return torch.view_as_real(difference - (1 - GAIN_WEIGHT) * of_gain).flatten(1)

    def _at(self, spokes: Tensor, positions: Tensor) -> Tensor:
        place = ((positions + REACH) / FINE_STEP).clamp(0, self.values.shape[1] - 1.001)
        below, share = place.long(), place.frac()[..., None]
        return self.values[spokes, below] * (1 - share) + self.values[spokes, below + 1] * share


def estimate_delays(shots: Shots) -> Tensor | None:
    """S, in cycles per pixel. None unless the shots are spokes through the centre, which clearly agree better with it."""
    spokes = _spokes(shots)
    if spokes is None:
        return None
    trials = torch.arange(-LONGEST, LONGEST + 0.1, 0.25)[:, None] * torch.tensor([1.0, 1.0, 0.0])
    delays = trials[spokes.disagreement(trials).norm(dim=1).argmin()]
    nudges = NUDGE * torch.cat([torch.zeros(1, 3), torch.eye(3)])
    for _ in range(STEPS):  # Of Gauss and Newton's method.
        here, *nudged = spokes.disagreement(delays + nudges)
        jacobian = (torch.stack(nudged, 1) - here[:, None]) / NUDGE
        delays = delays - torch.linalg.lstsq(jacobian, here[:, None], driver="gelsd").solution[:, 0].clamp(-0.5, 0.5)
    without, left = spokes.disagreement(torch.stack([0 * delays, delays])).square().sum(1)
    convincing = left < CONVINCING * without and NUDGE < delays.abs().max() <= LONGEST
    return _matrix(delays) / max(shots.shape) if convincing else None


def delayed(shots: Shots, delays: Tensor | None) -> Shots:
    """With the trajectory that the gradients truly took."""
    if delays is None:
        return shots
    return replace(shots, frequencies=shots.frequencies + (_directions(shots)[0] @ delays)[:, None])


def in_samples(shots: Shots, delays: Tensor | None) -> tuple[float, ...]:
    """The delays along the height and the width, and their cross term, in samples of the readout."""
    if delays is None:
        return (0.0, 0.0, 0.0)
    return tuple((delays[(0, 1, 0), (0, 1, 1)] / _directions(shots)[1].median()).tolist())


def _directions(shots: Shots) -> tuple[Tensor, Tensor, Tensor]:
    """Of each shot where it is nearest the centre: its unit direction, its step, and that sample's index."""
    frequencies = shots.frequencies
    nearest = frequencies.norm(dim=2).masked_fill(~shots.sampled, math.inf).argmin(1).clamp_min(1)
    every = torch.arange(len(frequencies))
    step = frequencies[every, nearest] - frequencies[every, nearest - 1]
    length = step.norm(dim=1).clamp_min(1e-12)
    return step / length[:, None], length, nearest


def _spokes(shots: Shots) -> _Spokes | None:
    count, length = shots.kspace.shape[1:]
    if count < FEWEST_SPOKES or length < REACH:
        return None
    shots = shots.take(torch.randperm(count, generator=torch.Generator().manual_seed(0))[:MOST_SPOKES])
    cycles, sampled = shots.frequencies * max(shots.shape), shots.sampled
    directions, steps, nearest = _directions(shots)
    steps = steps[:, None] * max(shots.shape)
    middles = cycles[torch.arange(len(cycles)), nearest]
    offsets = (torch.arange(length) - nearest[:, None]) * steps
    near = (offsets.abs() <= REACH) & sampled
    bend = (middles[:, None] + offsets[..., None] * directions[:, None] - cycles).norm(dim=2) * near
    on_both_sides = all((near & (sign * offsets >= LONGEST)).any(1).all() for sign in (-1, 1))
    if not on_both_sides or (bend > STRAIGHT * steps).any() or middles.norm(dim=1).max() > LONGEST:
        return None

    sines = _cross(directions[:, None], directions).abs()
    steepest = sines.topk(min(4, len(sines)), 1)
    first, rank = (steepest.values > CROSSING).nonzero().T
    if len(first) < FEWEST_SPOKES:
        return None
    along = (middles * directions).sum(1, keepdim=True)
    used = (offsets.abs() <= REACH + WINDOW).any(0)
    distance = torch.arange(-REACH, REACH + FINE_STEP, FINE_STEP)[:, None] - (offsets + along)[:, None, used]
    kernel = torch.sinc(distance / steps[..., None]) * torch.sinc((distance / WINDOW).clamp(-1, 1))
    values = kernel @ torch.view_as_real(shots.kspace[:, :, used].permute(1, 2, 0)).flatten(2)
    return _Spokes(
        directions=directions,
        origins=middles - along * directions,
        values=torch.view_as_complex(values.unflatten(2, (-1, 2))),
        pairs=torch.stack([first, steepest.indices[first, rank]]),
    )


def _matrix(delays: Tensor) -> Tensor:
    return delays[..., [0, 2, 2, 1]].unflatten(-1, (2, 2))


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
