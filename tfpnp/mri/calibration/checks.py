"""Checking users' arrays, and bringing them to one form and scale."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp.arrays import as_tensor
from tfpnp.errors import InputError, require
from tfpnp.mri.calibration.echo import centre_on, find_echo
from tfpnp.mri.calibration.measured import Measured, Offset
from tfpnp.mri.calibration.plausibility import require_cartesian
from tfpnp.mri.calibration.sampling import find_sampled, require_fitting_mask
from tfpnp.mri.framing import Framing
from tfpnp.transforms.algebra import power


def measure(
    kspace: Any,
    device: torch.device,
    *,
    mask: Any = None,
    maps: Any = None,
    noise: Any = None,
    reference: Any = None,
    framing: Framing | None = None,
) -> tuple[Measured, float]:
    """One (coils, height, width) slice as a batch of one, and the unit that it was divided by: 0 if it is empty.

    The slice is centred on its echo. What is not Cartesian k-space is refused, as is a mask that it contradicts.
    noise: a standard deviation, one for each coil, or the coils' covariance.
    """
    samples = as_tensor(kspace, "kspace").to(device)
    require(samples.is_complex(), f"kspace must be complex, but is {samples.dtype}")
    shape = tuple(samples.shape[1:])
    given = None if mask is None else _mask(as_tensor(mask, "mask").cpu(), shape)
    samples, unit = _scaled(samples, "kspace")
    energy = _energy(samples)
    sampled = find_sampled(energy)
    echo: Offset = (0, 0)
    if unit > 0:
        require_cartesian(samples, energy)
        echo = find_echo(energy * sampled)
        if given is not None:
            require_fitting_mask(given, sampled, energy, echo)
            sampled &= given
    kept = torch.from_numpy(sampled).to(device)
    if reference is not None:
        reference = _reference(as_tensor(reference, "reference").to(device))[None]
    if maps is not None:
        maps = _maps(as_tensor(maps, "maps").to(device), samples.shape)[None]
        require(maps.any() or unit == 0, "the maps are zero everywhere")
    if noise is not None:
        noise = (_covariance(as_tensor(noise, "noise_std"), len(samples)) / (unit or 1) ** 2).to(device)[None]
    measured = Measured((samples * kept)[None], kept, framing or Framing.whole(shape), maps, noise, reference)
    return centre_on(measured, echo), unit


def _scaled(values: Tensor, name: str) -> tuple[Tensor, float]:
    parts = torch.view_as_real(values.to(torch.promote_types(values.dtype, torch.complex64)))
    unit = float(torch.stack(parts.aminmax()).abs().max())
    require(math.isfinite(unit), f"{name} holds NaN or infinite values")
    return torch.view_as_complex((parts / (unit or 1)).float().contiguous()), unit


def _energy(kspace: Tensor) -> np.ndarray:
    """(height, width), summed over coils. It is on the host, so that looking at it never waits for the device."""
    return power(kspace).sum(0).cpu().numpy()


def _reference(kspace: Tensor) -> Tensor:
    """A separate calibration scan has a scale and an echo of its own."""
    kspace, _ = _scaled(kspace, "the calibration scan")
    return kspace.roll([-at for at in find_echo(_energy(kspace))], (-2, -1))


def _mask(mask: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    given = tuple(mask.shape)
    while mask.ndim > 2 and (mask == mask[:1]).all():
        mask = mask[0]
    fits = mask.ndim in (1, 2) and all(n in (1, side) for n, side in zip(mask.shape[::-1], shape[::-1], strict=False))
    require(fits, f"a mask of shape {given} does not fit k-space of {shape[0]} × {shape[1]}")
    require(mask.isfinite().all(), "the mask holds NaN or infinite values")
    require(mask.any(), "the mask samples nothing")
    return np.broadcast_to((mask != 0).numpy(), shape)


def _maps(maps: Tensor, shape: torch.Size) -> Tensor:
    given = tuple(maps.shape)
    maps = maps[(None,) * (4 - maps.ndim)]
    require(maps.shape[1:] == shape, f"maps of shape {given} do not fit k-space of (coils, H, W) = {tuple(shape)}")
    require(len(maps) <= 4, f"maps of shape {given} have {len(maps)} sets, but at most 4 are supported")
    return _scaled(maps, "maps")[0]


def _covariance(noise: Tensor, coils: int) -> Tensor:
    require(noise.isfinite().all(), "noise_std holds NaN or infinite values")
    if noise.shape == (coils, coils):
        covariance = noise.to(torch.complex128)
        tolerance = 1e-4 * covariance.abs().max()
        hermitian = (covariance - covariance.mH).abs().max() <= tolerance
        sound = hermitian and torch.linalg.eigvalsh(covariance).min() >= -tolerance
        require(sound, "noise_std as a matrix must be a covariance: Hermitian, with no negative eigenvalue")
        return covariance
    if noise.shape in ((), (1,), (coils,)):
        require(not noise.is_complex() and (noise >= 0).all(), "noise_std must be real and not negative")
        return torch.diag(2 * noise.double().expand(coils) ** 2).to(torch.complex128)
    raise InputError(
        f"noise_std must be a number or a {coils} × {coils} covariance, but has shape {tuple(noise.shape)}"
    )
