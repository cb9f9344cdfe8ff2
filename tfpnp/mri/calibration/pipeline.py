"""Calibrating a batch of slices that share a mask."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.errors import InputError
from tfpnp.mri.calibration.block import SHORTEST_SIDE, find_block
from tfpnp.mri.calibration.cache import cached_espirit
from tfpnp.mri.calibration.coils import compression, mix, whitening
from tfpnp.mri.calibration.espirit import espirit
from tfpnp.mri.calibration.finishing import Finishing
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.calibration.noise import estimate_covariance, null_space_power
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import root_sum_of_squares
from tfpnp.transforms.fourier import blur


@dataclass(frozen=True)
class Calibrated:
    """to_own_coils: (batch, coils, virtual coils), from the problem's coils back to the scan's."""

    problem: Problem
    finishing: Finishing
    to_own_coils: Tensor


def calibrate(measured: Measured, *, real: bool = False, cache: bool = False) -> list[Calibrated]:
    """One problem for each slice: oversampling removed, coils whitened and compressed, maps and noise estimated."""
    alive = measured.kspace.flatten(2).any(2).any(0)  # Coils that gave only zeros would pass for very quiet ones.
    embedding = torch.eye(len(alive), dtype=torch.complex64, device=alive.device)[:, alive]
    if embedding.shape[1] < len(alive):
        measured = measured.with_coils(alive)
    measured = measured.without_oversampling()
    kspace, mask, covariance = measured.kspace, measured.mask, measured.covariance
    count, coils = kspace.shape[:2]
    own_block = _centre(kspace, mask) if coils > 1 else None
    if covariance is None:
        covariance = estimate_covariance(kspace, mask, own_block)
    mixing, unmixing, noise_std = whitening(covariance)

    block = _calibration_block(measured, own_block) if coils > 1 and measured.maps is None else None
    if coils > 1:
        rotation = compression(mix(mixing, kspace if block is None else block))
        mixing, unmixing = rotation @ mixing, unmixing @ rotation.mH
        kspace = mix(mixing, kspace)
    to_own_coils, unmixing = embedding @ unmixing, torch.linalg.qr(unmixing).R

    maps: list[Tensor | None] = [None] * count
    if block is not None:
        virtual = mix(mixing, block)
        # A separate reference has a scale and a noise level of its own.
        level = noise_std if block is own_block else (null_space_power(virtual) / 2).sqrt()
        maps = [*_estimate_maps(virtual, level, tuple(mask.shape), cache)]
    elif measured.maps is not None:
        maps = [_unit_norm(mix(matrix[None], own)) for matrix, own in zip(mixing, measured.maps, strict=True)]

    calibrated = []
    for i, own in enumerate(maps):
        if real and block is not None and own is not None:
            own = _with_the_images_phase(own, kspace[i], mask)
        operator = CartesianOperator(compact(mask), None if own is None else own[None].contiguous(), real)
        problem = Problem.normalised(operator, kspace[i : i + 1], noise_std[i], real=real)
        finishing = Finishing(unmixing[i : i + 1], measured.framing)
        calibrated.append(Calibrated(problem, finishing, to_own_coils[i : i + 1]))
    return calibrated


def compact(mask: Tensor) -> Tensor:
    """An operator's mask from a boolean (height, width) one, with length 1 along an axis of whole lines."""
    for line in (mask[:1], mask[:, :1]):
        if (mask == line).all():
            return line.float()[None, None]
    return mask.float()[None, None]


def _centre(kspace: Tensor, mask: Tensor) -> Tensor | None:
    block = find_block(mask.cpu().numpy())
    return None if block is None else kspace[..., block[0], block[1]]


def _calibration_block(measured: Measured, own: Tensor | None) -> Tensor:
    reference = measured.reference
    separate = None if reference is None else _centre(reference, (reference != 0).any(1).all(0))
    block = own if separate is None else separate
    if block is None:
        raise InputError(
            f"{measured.kspace.shape[1]} coils need coil maps, or a fully sampled calibration block of at least "
            f"{SHORTEST_SIDE} × {SHORTEST_SIDE} at the centre of k-space; there is neither (give maps= or --maps)"
        )
    return block


def _estimate_maps(block: Tensor, noise_std: Tensor, shape: tuple[int, ...], cache: bool) -> list[Tensor]:
    maps = [eigenmaps.maps(shape) for eigenmaps in (cached_espirit if cache else espirit)(block, noise_std, shape)]
    if not all(own.any() for own in maps):
        message = "no coil maps were found for a slice, whose centre holds only noise"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return maps


def _unit_norm(maps: Tensor) -> Tensor:
    """(sets, coils, height, width) maps with norm 1 or 0 at each pixel, scaled down where their sets overlap."""
    norm = root_sum_of_squares(maps)
    maps = maps * ((norm > 1e-6 * norm.max()) / norm)[:, None]
    overlap = torch.einsum("schw,tchw->sthw", maps.conj(), maps).abs().sum(1).amax(0)
    return maps * overlap.clamp_min(1).rsqrt()


def _with_the_images_phase(maps: Tensor, kspace: Tensor, mask: Tensor) -> Tensor:
    """Estimated maps have a phase of their own choosing. For a real image they must take all of the smooth phase."""
    image = CartesianOperator(compact(mask), maps[None]).adjoint(kspace[None])[0]
    return maps * torch.exp(1j * blur(image, min(mask.shape) / 40).angle())[:, None]
