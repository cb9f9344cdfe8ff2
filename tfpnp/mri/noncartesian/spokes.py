"""The points at which the spokes of a radial scan cross. Any two must have the same value there, in every coil."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.mri.noncartesian.shots import Shots

REACH = 4.0  # Cycles per field of view. Spokes must go this far to each side of the centre.
WINDOW = 16.0  # The same unit. Half the width of the kernel that interpolates along a spoke.
ROUGH_WINDOW = 3.0
FEWEST_SPOKES = 5
ANCHORS = 12  # Spokes that all others are compared with,
PARTNERS = 4  # each with the steepest of them.
CROSSING = 0.3  # The least sine of the angle between two spokes that are compared.
STRAIGHT = 0.1  # Samples. How far from an even line the middle of a spoke may be.
COILS = 8  # The first ones, which after compression are the strongest.


@dataclass(frozen=True)
class Spokes:
    """The middles of some spokes, in cycles across the image's longer side.

    Attributes:
        directions: (spokes, 2), of unit length.
        origins: (spokes, 2), the points nearest the centre of k-space.
        steps: (spokes, 1), between samples.
        places: (spokes, samples), along each spoke from its origin.
        values: (spokes, samples, coils).
        partners: (spokes, ·), the spokes that each is compared with.
    """

    directions: Tensor
    origins: Tensor
    steps: Tensor
    places: Tensor
    values: Tensor
    partners: Tensor
    window: float = WINDOW

    @classmethod
    def of(cls, shots: Shots) -> "Spokes | None":
        """None unless all shots are straight and evenly sampled as they pass the centre, in several directions."""
        count, length = shots.kspace.shape[1:]
        cycles = shots.frequencies * max(shots.shape)
        directions, steps, nearest = passing_the_centre(shots)
        steps = steps[:, None] * max(shots.shape)
        middles = cycles[torch.arange(count), nearest]
        offsets = (torch.arange(length) - nearest[:, None]) * steps
        near = (offsets.abs() <= 2 * REACH) & shots.sampled
        bend = (middles[:, None] + offsets[..., None] * directions[:, None] - cycles).norm(dim=2) * near
        on_both_sides = all((near & (sign * offsets >= REACH)).any(1).all() for sign in (-1, 1))
        straight = (bend <= STRAIGHT * steps).all() and middles.norm(dim=1).max() <= REACH
        if count < FEWEST_SPOKES or not (on_both_sides and straight):
            return None

        by_angle = (torch.atan2(*directions.T) % math.pi).argsort()
        anchors = by_angle[:: math.ceil(count / ANCHORS)]
        steepest = _cross(directions[:, None], directions[anchors]).abs().topk(min(PARTNERS, len(anchors) // 2), 1)
        if steepest.values.min() < CROSSING:
            return None
        along = (middles * directions).sum(1, keepdim=True)
        used = (offsets.abs() <= REACH + WINDOW).any(0)
        return cls(
            directions=directions,
            origins=middles - along * directions,
            steps=steps,
            places=(offsets + along)[:, used],
            values=shots.kspace[:COILS, :, used].permute(1, 2, 0).contiguous(),
            partners=anchors[steepest.indices],
        )

    @property
    def rough(self) -> "Spokes":
        """With a short kernel. Its values differ where the object fills the readout's view, when neither is sure."""
        return replace(self, window=ROUGH_WINDOW)

    def crossings(self, delays: Tensor) -> tuple[Tensor, Tensor]:
        """Each spoke's and its partners' (trials, spokes, partners, coils) values, had they moved by `delays` times
        their direction. delays: (trials, 2, 2).
        """
        own = torch.arange(len(self.partners))[:, None].expand_as(self.partners)
        first, second = self.directions[own], self.directions[self.partners]
        moved = self.origins + self.directions @ delays
        gap = moved[:, self.partners] - moved[:, own]
        sine = _cross(first, second)
        return self._at(own, _cross(gap, second) / sine), self._at(self.partners, _cross(gap, first) / sine)

    def _at(self, spokes: Tensor, places: Tensor) -> Tensor:
        """By Lanczos interpolation."""
        distance = places[..., None] - self.places[spokes]
        kernel = torch.sinc(distance / self.steps[spokes]) * torch.sinc((distance / self.window).clamp(-1, 1))
        return torch.einsum("tspn,spnc->tspc", kernel + 0j, self.values[spokes])


def passing_the_centre(shots: Shots) -> tuple[Tensor, Tensor, Tensor]:
    """Of each shot where it is nearest the centre: its unit direction, its step, and that sample's index."""
    frequencies = shots.frequencies
    nearest = frequencies.norm(dim=2).masked_fill(~shots.sampled, math.inf).argmin(1).clamp_min(1)
    every = torch.arange(len(frequencies))
    step = frequencies[every, nearest] - frequencies[every, nearest - 1]
    length = step.norm(dim=1).clamp_min(1e-12)
    return step / length[:, None], length, nearest


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
