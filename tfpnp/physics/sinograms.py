"""The angles, the filter and the axis of a parallel-beam sinogram."""

import math
from numbers import Integral

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.fft import fftfreq, irfft, rfft, rfftfreq

from tfpnp.arrays import as_tensor
from tfpnp.errors import require


def in_degrees(angles: int | ArrayLike, unit: str | None = None) -> Tensor:
    """Users' angles, as `ParallelBeam` takes them, in (views,) float64 on the host."""
    require(unit in (None, "degrees", "radians"), f"unknown unit {unit!r}; choose from: degrees, radians")
    if isinstance(angles, Integral):
        require(int(angles) >= 1, f"there must be at least one view, but angles is {angles}")
        return torch.arange(int(angles), dtype=torch.float64) * 180 / int(angles)
    values = as_tensor(angles, "angles").cpu()
    sound = values.ndim == 1 and len(values) and not values.is_complex() and values.isfinite().all()
    require(sound, "angles must be a number of views, or a list of finite real numbers")
    values = values.to(torch.float64, copy=True)
    if unit is None:
        span = float(values.max() - values.min())
        advice = "if they are radians, give unit='radians', and otherwise unit='degrees'"
        require(not 0 < span <= 2.01 * math.pi, f"angles are in degrees, but these span only {span:.3g}; {advice}")
    return values.rad2deg() if unit == "radians" else values


def angular_weights(degrees: Tensor) -> Tensor:
    """In radians, half of the gap on either side of each view. The widest gap may be a missing wedge, so it is cut."""
    around, order = (degrees % 180).sort()
    gaps = torch.diff(around, append=around[:1] + 180)
    if len(gaps) > 1 and (second := gaps.topk(2).values[1]) > 0:
        gaps = gaps.clamp_max(second)
    return torch.empty_like(gaps).index_copy(0, order, (gaps + gaps.roll(1)).deg2rad() / 2)


def ramp_filter(views: Tensor, cutoff: float | None = None) -> Tensor:
    """Along the last axis, with a Hann window that ends at `cutoff` times the Nyquist frequency if that is given.

    It convolves with the samples of the band-limited ramp, which unlike |f| itself gives images the right mean.
    """
    require(cutoff is None or cutoff > 0, f"cutoff must be positive, but is {cutoff}")
    length = 2 ** math.ceil(math.log2(2 * views.shape[-1]))
    offsets = fftfreq(length, 1 / length, device=views.device).round()
    taps = torch.where(offsets % 2 == 1, -1 / (math.pi * offsets) ** 2, 0)
    response = rfft(torch.where(offsets == 0, 0.25, taps)).real
    if cutoff is not None:
        response = response * (math.pi * (rfftfreq(length, device=views.device) / cutoff).clamp_max(0.5)).cos() ** 2
    return irfft(response * rfft(views, length), length)[..., : views.shape[-1]]


def estimate_axis(sinogram: ArrayLike, angles: int | ArrayLike, *, unit: str | None = None) -> float:
    """The bin on which the axis of rotation falls, for `ParallelBeam`'s `axis`.

    The centre of mass of each view moves on a sinusoid about it. So the whole object must stay on the detector, air
    must read about zero, and the views should span half a turn.

    Args:
        sinogram: (..., bins, views). Slices are added up.
        angles: As for `ParallelBeam`.
        unit: As for `ParallelBeam`.
    """
    radians = in_degrees(angles, unit).deg2rad()
    values = as_tensor(sinogram, "sinogram").cpu().double()
    shape = tuple(values.shape)
    fits = len(shape) >= 2 and shape[-1] == len(radians)
    require(fits, f"the sinogram must be (..., bins, {len(radians)} views), but is {shape}")
    views = values.reshape(-1, *shape[-2:]).sum(0)
    require((views.sum(0) > 0).all(), "every view must have a positive, finite sum to find the axis from")
    centres = torch.arange(len(views)).double() @ views / views.sum(0)
    terms = torch.stack([torch.ones_like(radians), radians.cos(), radians.sin()], 1)
    require(torch.linalg.matrix_rank(terms) == 3, "finding the axis takes at least three different angles")
    return float(torch.linalg.lstsq(terms, centres[:, None]).solution[0])
