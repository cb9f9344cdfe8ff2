"""Estimating the coils' noise from the outer parts of the shots."""

import math

import torch
from torch import Tensor

from tfpnp.mri.calibration.noise import shrunk_covariance
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.transforms.algebra import power

SEGMENT = 64  # Samples.
SHORTEST_SEGMENT = 16
SEGMENTS_IN_A_SHOT = 4  # At least, so that short shots have outer ones too.
MOST_SEGMENTS = 2048
QUIETEST = 0.125  # The share of a projection that is taken for background.
BEYOND_THE_VIEW = 1.15  # Further out, the receiver's filter may have taken the noise away.
FLAT = 1.6  # The most by which the quietest quarter of a projection varies, if it is white noise.
LEVEL = 1.4  # Noise has about the same power at every radius. Signal falls by more than this.


def estimate_covariance(shots: Shots) -> Tensor:
    """(coils, coils) E[n nᴴ].

    The spectrum of a short segment of a shot is a projection of the object's fine detail. Its quietest part is where
    there is no object. The coils' correlation there counts only if it is as strong further in, as that of noise is.
    """
    coils, _, samples = shots.kspace.shape
    identity = torch.eye(coils, dtype=torch.complex64)
    length = min(SEGMENT, max(samples // SEGMENTS_IN_A_SHOT, min(SHORTEST_SEGMENT, samples // 2)))
    whole = shots.sampled.unfold(1, length, math.ceil(length / 2)).all(2)
    if whole.sum() < 4:
        return power(shots.kspace[:, shots.sampled]).median() / math.log(2) * identity
    segments = shots.kspace.unfold(2, length, math.ceil(length / 2))[:, whole]
    paths = shots.frequencies.unfold(1, length, math.ceil(length / 2))[whole]
    outer = paths.norm(dim=1).amin(1).topk(max(2, len(paths) // 2)).indices
    outer = outer[:: math.ceil(len(outer) / MOST_SEGMENTS)]

    window = torch.hann_window(length + 2, periodic=False)[1:-1]
    projections = torch.fft.fft(segments[:, outer] * (window / window.norm()))
    step = paths[outer].diff().norm(dim=1).median().nan_to_num(1)
    in_view = torch.fft.fftfreq(length).abs() <= BEYOND_THE_VIEW * step * max(shots.shape) / 2
    # Some segments choose the background and the others measure it, or chance would make it seem quieter.
    quiet = projections[:, 1::2][..., _background(power(projections[:, ::2]).mean((0, 1)), in_view)]
    outermost, further_in = (power(half).mean() for half in quiet.tensor_split(2, 1))
    if coils > 1 and further_in < LEVEL * outermost:
        return power(quiet).mean() * shrunk_covariance(quiet.flatten(1)[None])[0]
    return outermost * identity


def _background(profile: Tensor, in_view: Tensor) -> Tensor:
    """The quietest positions of a projection. Those beyond the view count only if they are flat, and so unfiltered."""
    count = math.ceil(QUIETEST * len(profile))
    levels, positions = profile.sort()
    if 2 * count <= len(profile) and levels[2 * count - 1] <= FLAT * levels[count // 2]:
        return positions[: 2 * count]
    return positions[in_view[positions]][: math.ceil(QUIETEST * in_view.sum())]
