"""Calibrating a batch of slices that share a mask."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.errors import InputError
from tfpnp.hardware import upload
from tfpnp.mri.calibration.block import SHORTEST_SIDE, find_block
from tfpnp.mri.calibration.cache import cached_espirit
from tfpnp.mri.calibration.coils import compression, mix, whitening
from tfpnp.mri.calibration.espirit import REFERENCE_SUPPORT, SUPPORT, Eigenmaps, espirit
from tfpnp.mri.calibration.finishing import Finishing
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.calibration.noise import estimate_covariance, unexplained_power
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power, root_sum_of_squares
from tfpnp.transforms.fourier import blur

Coils = TypeVar("Coils", CartesianOperator, NonCartesianOperator)

DEAD = 1e-6  # Of the strongest coil's energy. A coil with less would pass for a very quiet one.


@dataclass(frozen=True)
class Calibrated:
    """to_own_coils: (batch, coils, virtual coils), from the problem's coils back to the scan's."""

    problem: Problem
    finishing: Finishing
    to_own_coils: Tensor


def calibrate(measured: Measured, *, real: bool = False, cache: bool = False) -> list[Calibrated]:
    """One problem for each slice: oversampling removed, coils whitened and compressed, maps and noise estimated.

    The calibration block and the coils' matrices are small, so their algebra is done on the host, for a few waits.
    """
    energies = power(measured.kspace).sum((0, 2, 3)).cpu()
    alive = energies > DEAD * energies.max()
    embedding = torch.eye(len(alive), dtype=torch.complex64)[:, alive]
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
        samples = kspace[..., mask][..., None] if block is None else block
        samples = mix(mixing.to(samples.device), samples)
        # A separate reference has a scale and a noise level of its own.
        level = noise_std if block is None or block is own_block else (unexplained_power(samples) / 2).sqrt()
        rotation = compression(samples, level)
        mixing, unmixing = rotation @ mixing, unmixing @ rotation.mH
    if block is not None:
        block = mix(mixing, block)
    on_host = [mixing, torch.linalg.qr(unmixing).R, embedding @ unmixing, noise_std, compact(mask)]
    mixing, triangular, to_own_coils, noise_std, operator_mask = upload(on_host, kspace.device)
    finishing = Finishing(triangular, measured.framing)
    if coils > 1:
        kspace = mix(mixing, kspace)

    groups: Iterable[tuple[list[int], Tensor | None]]
    if block is not None:
        shape = tuple(mask.shape)
        support = SUPPORT if measured.reference is None else REFERENCE_SUPPORT
        if cache:
            groups = _by_sets(cached_espirit(block, shape, support), shape)
        else:
            groups = _by_sets(espirit(block, shape, kspace.device, support=support), shape)
    elif measured.maps is not None:
        groups = [(list(range(count)), unit_norm(mix(mixing[:, None], measured.maps)))]
    else:
        groups = [(list(range(count)), None)]

    calibrated: dict[int, Calibrated] = {}
    for positions, maps in groups:
        index = slice(None) if len(positions) == count else upload([torch.tensor(positions)], kspace.device)[0]
        operator = CartesianOperator(operator_mask.expand(len(positions), -1, -1, -1), maps)
        if real and block is not None:
            operator = with_the_images_phase(operator, kspace[index])
        problem = Problem.normalised(replace(operator, real=real), kspace[index], noise_std[index], real=real)
        group = Calibrated(problem, batches.take(finishing, index), to_own_coils[index])
        calibrated.update(zip(positions, batches.split(group, len(positions)), strict=True))
    return [calibrated[position] for position in range(count)]


def compact(mask: Tensor) -> Tensor:
    """An operator's mask from a boolean (height, width) one, with length 1 along an axis of whole lines."""
    for line in (mask[:1], mask[:, :1]):
        if (mask == line).all():
            return line.float()[None, None]
    return mask.float()[None, None]


def _centre(kspace: Tensor, mask: Tensor) -> Tensor | None:
    block = find_block(mask.numpy())
    return None if block is None else kspace[..., block[0], block[1]].cpu()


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


def _by_sets(found: list[Eigenmaps], shape: tuple[int, ...]) -> Iterator[tuple[list[int], Tensor]]:
    """The positions and maps of the slices with one set, and of those with two."""
    for positions in batches.group_by_layout(found):
        yield positions, batches.join([found[position] for position in positions]).maps(shape).contiguous()


def unit_norm(maps: Tensor) -> Tensor:
    """(batch, sets, coils, height, width) maps with norm 1 or 0 at each pixel, scaled down where sets overlap."""
    norm = root_sum_of_squares(maps, 2)
    maps = maps * ((norm > 1e-6 * norm.amax((1, 2, 3), keepdim=True)) / norm)[:, :, None]
    overlap = torch.einsum("bschw,btchw->bsthw", maps.conj(), maps).abs().sum(2).amax(1)
    return maps * overlap.clamp_min(1).rsqrt()[:, None, None]


def with_the_images_phase(operator: Coils, measurements: Tensor) -> Coils:
    """Estimated maps have a phase of their own choosing. For a real image they must take all of the smooth phase."""
    assert operator.maps is not None
    phase = blur(operator.adjoint(measurements), min(operator.maps.shape[3:]) / 40).angle()
    return replace(operator, maps=operator.maps * torch.exp(1j * phase)[:, :, None])
