"""Checking users' arrays, and bringing them to one form and scale."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp.errors import InputError, require
from tfpnp.mri.calibration.pipeline import Measured
from tfpnp.mri.framing import Framing
from tfpnp.transforms.fourier import central


def as_tensor(values: Any, name: str) -> Tensor:
    """A tensor from a tensor or from anything that NumPy takes, in any byte order or memory layout."""
    if isinstance(values, Tensor):
        return values.detach().resolve_conj()
    array = np.asarray(values)
    require(array.dtype.kind in "biufc", f"{name} must hold numbers, but holds {array.dtype}")
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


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

    noise: a standard deviation, one for each coil, or the coils' covariance.
    """
    samples = as_tensor(kspace, "kspace").to(device)
    require(samples.is_complex(), f"kspace must be complex, but is {samples.dtype}")
    shape = tuple(samples.shape[1:])
    sampled = (samples != 0).any(0)
    if mask is not None:
        sampled &= _mask(as_tensor(mask, "mask").to(device), shape)  # Padding is zero even where a mask takes it.
    samples, unit = _scaled(samples, "kspace", sampled)
    _require_centred(samples)
    sampled = _with_chance_zeros(sampled)
    if reference is not None:
        reference = _scaled(as_tensor(reference, "reference").to(device), "the calibration scan")[0][None]
    if maps is not None:
        maps = _maps(as_tensor(maps, "maps").to(device), samples.shape)[None]
        require(maps.any() or unit == 0, "the maps are zero everywhere")
    if noise is not None:
        noise = (_covariance(as_tensor(noise, "noise_std"), len(samples)) / (unit or 1) ** 2).to(device)[None]
    return Measured(samples[None], sampled, framing or Framing.whole(shape), maps, noise, reference), unit


def _scaled(values: Tensor, name: str, kept: Tensor | None = None) -> tuple[Tensor, float]:
    parts = torch.view_as_real(values.to(torch.promote_types(values.dtype, torch.complex64)))
    require(torch.stack(parts.aminmax()).isfinite().all(), f"{name} holds NaN or infinite values")
    parts = parts if kept is None else parts * kept[..., None]
    unit = float(torch.stack(parts.aminmax()).abs().max())
    return torch.view_as_complex((parts / (unit or 1)).float().contiguous()), unit


def _mask(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    given = tuple(mask.shape)
    while mask.ndim > 2 and (mask == mask[:1]).all():
        mask = mask[0]
    fits = mask.ndim in (1, 2) and all(n in (1, side) for n, side in zip(mask.shape[::-1], shape[::-1], strict=False))
    require(fits, f"a mask of shape {given} does not fit k-space of {shape[0]} × {shape[1]}")
    require(mask.isfinite().all(), "the mask holds NaN or infinite values")
    require(mask.any(), "the mask samples nothing")
    return mask != 0


def _with_chance_zeros(sampled: Tensor) -> Tensor:
    """Whole lines, if the mask is lines but for a few samples that happen to be exactly zero."""
    for axis in (0, 1):
        lines = sampled.any(axis, keepdim=True).expand_as(sampled)
        if sampled.any(1 - axis).all() and sampled.sum() >= 0.98 * lines.sum():
            return lines.clone()
    return sampled


def _require_centred(kspace: Tensor) -> None:
    if min(kspace.shape[1:]) >= 16:
        middle = (slice(None), *(central(side, 5) for side in kspace.shape[1:]))
        corners = torch.stack([kspace[:, row, column] for row in (-2, -1, 0, 1, 2) for column in (-2, -1, 0, 1, 2)])
        uncentred = corners.norm() > 10 * kspace[middle].norm() and corners.norm() > 0.5 * kspace.norm()
        require(not uncentred, "kspace peaks in its corners, but must be centred: apply fftshift to it")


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
