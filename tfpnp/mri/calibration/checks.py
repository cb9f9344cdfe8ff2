"""Checking users' arrays, and bringing them to one form and scale."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp.arrays import as_tensor
from tfpnp.errors import InputError, require
from tfpnp.hardware import pixels_per_batch, upload
from tfpnp.mri.calibration.echo import centre_on, find_echo
from tfpnp.mri.calibration.measured import Measured, Offset
from tfpnp.mri.calibration.plausibility import require_cartesian
from tfpnp.mri.calibration.sampling import find_sampled, require_fitting_mask
from tfpnp.mri.framing import Framing
from tfpnp.transforms.algebra import for_each_sample, power


@dataclass(frozen=True)
class Slice:
    """One slice as a user or a file gives it, in any kind of array.

    Attributes:
        kspace: (coils, height, width), or (coils, shots, samples) with a trajectory.
        noise: A standard deviation, one for each coil, or the coils' covariance.
        reference: A separate calibration scan.
        trajectory: (shots, samples, 2 or more) in cycles per pixel.
    """

    kspace: Any
    mask: Any = None
    maps: Any = None
    noise: Any = None
    reference: Any = None
    trajectory: Any = None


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
    """`measure_slices` for one slice."""
    (result,) = measure_slices([Slice(kspace, mask, maps, noise, reference)], device, framing)
    return result


def measure_slices(
    slices: Iterable[Slice], device: torch.device, framing: Framing | None = None
) -> Iterator[tuple[Measured, float]]:
    """Each slice of one size as a batch of one, and the unit that it was divided by: 0 if it is empty.

    Slices are centred on their echo. What is not Cartesian k-space is refused, as is a mask that it contradicts.
    They are read, sent to the device and scaled as many at a time as are solved together.
    """
    for _, alike in groupby(slices, lambda one: None if one.maps is None else np.shape(one.maps)):
        for first in alike:
            size = slices_per_batch(np.shape(first.kspace), device)
            yield from _measured([first, *islice(alike, size - 1)], device, framing)  # noqa: B031


def slices_per_batch(shape: Sequence[int], device: torch.device) -> int:
    """For k-space of (coils, height, width)."""
    coils, height, width = shape
    return max(1, pixels_per_batch(device, coils) // (height * width))


def _measured(slices: list[Slice], device: torch.device, framing: Framing | None) -> Iterator[tuple[Measured, float]]:
    kspace = _stacked([as_tensor(one.kspace, "kspace") for one in slices], device)
    require(kspace.is_complex(), f"kspace must be complex, but is {kspace.dtype}")
    coils, *shape = kspace.shape[1:]
    kspace, units = scaled(kspace, "kspace")
    found = [_sampling(*entry) for entry in zip(kspace, _energy(kspace), (one.mask for one in slices), strict=True)]
    masks = torch.from_numpy(np.stack([sampled for sampled, _ in found]))
    kspace = kspace * upload([masks], device)[0][:, None]
    maps = None
    if slices[0].maps is not None:
        maps = _stacked([checked_maps(as_tensor(one.maps, "maps"), kspace.shape[1:]) for one in slices], device)
        maps, peaks = scaled(maps, "maps")
        require(
            all(peak > 0 or unit == 0 for peak, unit in zip(peaks, units, strict=True)), "the maps are zero everywhere"
        )

    for i, (one, unit, (_, echo)) in enumerate(zip(slices, units, found, strict=True)):
        covariance = reference = None
        if one.noise is not None:
            covariance = checked_covariance(as_tensor(one.noise, "noise_std").cpu(), coils)[None] / (unit or 1) ** 2
        if one.reference is not None:
            reference = _reference(as_tensor(one.reference, "reference").cpu()[None])
        measured = Measured(
            kspace=kspace[i : i + 1],
            mask=masks[i],
            framing=framing or Framing.whole(tuple(shape)),
            maps=None if maps is None else maps[i : i + 1],
            covariance=covariance,
            reference=reference,
        )
        yield centre_on(measured, echo), unit


def _sampling(kspace: Tensor, energy: np.ndarray, mask: Any) -> tuple[np.ndarray, Offset]:
    """Which samples of one slice count, and where its echo is."""
    given = None if mask is None else checked_mask(as_tensor(mask, "mask").cpu(), energy.shape)
    sampled = find_sampled(energy)
    if not energy.any():
        return sampled, (0, 0)
    require_cartesian(kspace, energy)
    echo = find_echo(energy * sampled)
    if given is None:
        return sampled, echo
    require_fitting_mask(given, sampled, energy, echo)
    return sampled & given, echo


def _stacked(parts: list[Tensor], device: torch.device) -> Tensor:
    stack = torch.stack(parts)
    return upload([stack], device)[0] if stack.is_cpu else stack.to(device)


def scaled(values: Tensor, name: str) -> tuple[Tensor, list[float]]:
    """Each sample of a batch as complex64, divided by its largest real or imaginary part; and those units."""
    parts = torch.view_as_real(values.to(torch.promote_types(values.dtype, torch.complex64)))
    flat = parts.flatten(1)
    peaks = torch.maximum(flat.amax(1), -flat.amin(1))
    units = peaks.tolist()
    require(all(map(math.isfinite, units)), f"{name} holds NaN or infinite values")
    divided = parts / for_each_sample(torch.where(peaks > 0, peaks, 1), parts)
    return torch.view_as_complex(divided.float().contiguous()), units


def _energy(kspace: Tensor) -> np.ndarray:
    """(batch, height, width), summed over coils. It is on the host, so that looking at it never waits."""
    return power(kspace).sum(1).cpu().numpy()


def _reference(kspace: Tensor) -> Tensor:
    """A separate calibration scan has a scale and an echo of its own."""
    kspace, _ = scaled(kspace, "the calibration scan")
    return kspace.roll([-at for at in find_echo(_energy(kspace)[0])], (-2, -1))


def checked_mask(mask: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    given = tuple(mask.shape)
    while mask.ndim > 2 and (mask == mask[:1]).all():
        mask = mask[0]
    fits = mask.ndim in (1, 2) and all(n in (1, side) for n, side in zip(mask.shape[::-1], shape[::-1], strict=False))
    require(fits, f"a mask of shape {given} does not fit k-space of {shape[0]} × {shape[1]}")
    require(mask.isfinite().all(), "the mask holds NaN or infinite values")
    require(mask.any(), "the mask samples nothing")
    return np.broadcast_to((mask != 0).numpy(), shape)


def checked_maps(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    given = tuple(maps.shape)
    maps = maps[(None,) * (4 - maps.ndim)]
    require(maps.shape[1:] == shape, f"maps of shape {given} do not fit (coils, H, W) = {tuple(shape)}")
    require(len(maps) <= 4, f"maps of shape {given} have {len(maps)} sets, but at most 4 are supported")
    return maps


def checked_covariance(noise: Tensor, coils: int) -> Tensor:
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
