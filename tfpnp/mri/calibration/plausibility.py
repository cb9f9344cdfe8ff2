"""Refusing arrays that cannot be what they are said to be.

Each check asks for clear evidence against the array, so noise alone passes them all.
"""

import numpy as np
import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.hardware import upload
from tfpnp.mri.calibration.echo import window
from tfpnp.mri.calibration.measured import Measured
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import central, ifft, resize_centre

FEWEST_SHOTS = 8
LOW_RESOLUTION = 13  # Samples along each axis, of the image whose phase is checked.
NOT_REAL = 0.02  # The share of that image's energy, beyond noise, that may be imaginary or negative.


def require_cartesian(kspace: Tensor, energy: np.ndarray) -> None:
    """Cartesian k-space has one peak. kspace: (coils, height, width). energy: its power, summed over coils."""
    refusal = "the array is not Cartesian k-space"
    require(
        not (_has_shots(kspace, energy) or _has_shots(kspace.mT, energy.T)),
        f"{refusal}: every line of it peaks alike, as radial spokes and spiral arms do, which need their trajectory "
        "in trajectory= or --trajectory (or one axis is already in image space)",
    )
    require(
        not _is_image(kspace, energy),
        f"{refusal}: it looks like an image or coil images, since it has no peak and its Fourier transform has one",
    )


def _has_shots(kspace: Tensor, energy: np.ndarray) -> bool:
    """Whether all rows peak in the same few columns, as shots through the centre of k-space do.

    So do those of an object only a pixel or two thick, but they are all made of two patterns, and shots are not.
    """
    taken = np.flatnonzero(energy.any(1))
    if len(taken) < FEWEST_SHOTS or len(taken) < 0.75 * np.ptp(taken) or energy.any(0).sum() < 4 * FEWEST_SHOTS:
        return False
    along = energy.sum(0) / np.maximum(1, (energy > 0).sum(0))
    across = energy[np.ix_(taken, window(along.argmax(), len(along), 5))].sum(1)
    along = along[along > 0] / along.max()
    narrow = np.mean(along > 0.25) < 0.1 and np.median(along) < 0.05
    if not (narrow and np.median(across) > 0.25 * np.quantile(across, 0.99)):
        return False
    patterns = torch.linalg.svdvals(kspace.transpose(0, 1).flatten(1)).square()
    noise_share = np.quantile(along, 0.1) / along.mean()
    return bool(patterns[2:].sum() / patterns.sum() > noise_share + 0.002)


def _is_image(kspace: Tensor, energy: np.ndarray) -> bool:
    """Whether the array has neither a peak nor gaps, while its transform has a peak with tails.

    The k-space of a tiny object has no peak either, but its transform ends where the object does.
    """
    if min(energy.shape) < 16 or (_centre(energy, 2) > 0).mean() < 0.75:
        return False
    gathered = _centre(energy, 4).sum() / energy.sum()
    if gathered > 0.5:
        return False
    transformed = power(ifft(kspace)).sum(0).cpu().numpy()
    transformed /= transformed.sum()
    peak, wider = _centre(transformed, 8), _centre(transformed, 4)
    floor = (1 - wider.sum()) / (transformed.size - wider.size)
    tails = wider.sum() - peak.sum() - 1.5 * floor * (wider.size - peak.size)
    return bool(peak.sum() > max(0.4, 1.5 * gathered) and tails > 1e-4)


def _centre(values: np.ndarray, parts: int) -> np.ndarray:
    """The middle one of so many parts, along each axis."""
    rows, columns = (central(side, side // parts | 1) for side in values.shape)
    return values[rows, columns]


def require_real(measured: Measured) -> None:
    """Refuse `real=True` for slices whose low-resolution image has a phase. Estimated maps would take that phase."""
    kspace, mask, maps = measured.kspace, measured.mask, measured.maps
    if (maps is None and kspace.shape[1] > 1) or min(mask.shape) < LOW_RESOLUTION:
        return
    size = (LOW_RESOLUTION, LOW_RESOLUTION)
    centre = resize_centre(mask, size)
    whole = bool(centre.all())
    taper = torch.hann_window(LOW_RESOLUTION + 2, periodic=False)[1:-1]
    # Symmetric weights keep a real image real. With gaps it aliases, and then neither its sign nor maps can be judged.
    weights = taper[:, None] * taper * (centre & centre.flip(0, 1))
    (weights,) = upload([weights], kspace.device)
    images = ifft(resize_centre(resize_centre(kspace, size) * weights, mask.shape))
    if maps is not None:
        unit_maps = maps[:, 0] / power(maps[:, 0]).sum(1, keepdim=True).sqrt().clamp_min(1e-6)
        images = whole * (unit_maps.conj() * images).sum(1, keepdim=True)
    wrong = (images.imag.square() + whole * images.real.clamp_max(0).square()).sum((1, 2, 3))
    noise = power(kspace[..., mask]).flatten(1).median(1).values * weights.square().sum()
    require(
        (wrong <= NOT_REAL * power(images).sum((1, 2, 3)) + 3 * noise).all(),
        "the image was said to be real and not negative, but k-space shows that it has a phase; "
        "leave out real=True or --real",
    )
