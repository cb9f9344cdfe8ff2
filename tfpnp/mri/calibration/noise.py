"""Estimating the coils' noise from k-space alone. Levels here are powers, E|n|², averaged over the coils."""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from tfpnp.hardware import upload
from tfpnp.mri.calibration.coils import mix, principal_components, whitening
from tfpnp.mri.calibration.patches import calibration_matrix, null_space_power
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import blur, fft, ifft

FEWEST_SAMPLES = 400
QUIETEST = 0.125  # The share of the readout that is taken for background.
FILTERED = 0.1  # Corners with less than this share of the level further in were attenuated by the scanner.
AGREEMENT = 2.0  # Samples with up to this many times the noise's power show its correlation.
MODEL_COILS = 8  # Principal components enough to leave a null space.
PEELING_STEPS = 6


def estimate_covariance(kspace: Tensor, mask: Tensor, block: Tensor | None) -> Tensor:
    """(batch, coils, coils) E[n nᴴ] for (batch, coils, height, width) k-space and a boolean (height, width) mask.

    With a calibration block of several coils, the level is what the coil model leaves unexplained there. Outer
    k-space bounds it, and gives the coils' correlation if it holds little but noise. The mask, the block and
    the result are on the host.
    """
    samples, bound = _outer_noise(kspace, mask, peel=block is None)
    bound = bound.cpu().view(-1, 1, 1)
    identity = torch.eye(kspace.shape[1], dtype=kspace.dtype)
    if block is None:
        return bound * identity
    samples = samples.cpu()
    correlation = shrunk_covariance(samples)
    whitened = unexplained_power(mix(whitening(correlation)[0], block)).view(-1, 1, 1)
    coloured = torch.minimum(bound, whitened) * correlation
    confirmed = power(samples).mean((1, 2), keepdim=True) < AGREEMENT * whitened
    if confirmed.all():
        return coloured
    return torch.where(confirmed, coloured, torch.minimum(bound, unexplained_power(block).view(-1, 1, 1)) * identity)


def unexplained_power(block: Tensor) -> Tensor:
    """(batch,) the level in the null space of a block's calibration matrix, where smooth coils can put no signal."""
    components, energies = principal_components(block)
    independent = int((energies > 1e-10 * energies[:, :1]).sum(1).min())  # A copied coil would pass for no noise.
    matrix, _ = calibration_matrix(mix(components[:, : max(1, min(independent, MODEL_COILS))], block))
    wide = (matrix if matrix.shape[1] <= matrix.shape[2] else matrix.mH).to(torch.complex128)
    return null_space_power(torch.linalg.eigvalsh(wide @ wide.mH), wide.shape[1:])


def _outer_noise(kspace: Tensor, mask: Tensor, *, peel: bool) -> tuple[Tensor, Tensor]:
    """The quietest (batch, coils, count) samples, and a level that signal may have raised but no filter lowered."""
    rows, columns = (_offsets(side) for side in mask.shape)
    radius = torch.hypot(rows[:, None], columns).masked_fill(~mask, -1)
    sampled = int(mask.sum())
    count = min(max(FEWEST_SAMPLES, sampled // 25), max(1, sampled // 3))
    outermost, band = upload([radius.flatten().topk(count).indices, radius >= 0.4 * radius.max()], kspace.device)
    samples = kspace.flatten(2)[:, :, outermost]
    corners = power(samples).median(2).values.mean(1) / math.log(2)
    if (mask == mask[:1]).all():
        samples, level = _background(kspace, mask[0])
    elif (mask == mask[:, :1]).all():
        samples, level = _background(kspace.mT, mask[:, 0])
    else:
        level = _diffuse_power(kspace, band, PEELING_STEPS if peel else 0)
    return samples, torch.where(corners > FILTERED * level, torch.minimum(corners, level), level)


def _background(kspace: Tensor, lines: Tensor) -> tuple[Tensor, Tensor]:
    """With whole lines sampled, the outer ones can be resolved along the readout: take the quietest part of it."""
    sampled = lines.nonzero()[:, 0]
    outer = sampled[_offsets(len(lines))[sampled].abs().topk(max(1, len(sampled) // 2)).indices]
    hybrid = ifft(kspace[..., upload([outer], kspace.device)[0]], (-2,))
    profiles = power(hybrid).mean(3)
    count = math.ceil(QUIETEST * hybrid.shape[2])
    floors = profiles.kthvalue(count, 2, keepdim=True).values
    quiet = (profiles / floors.clamp_min(1e-30)).sum(1).topk(count, largest=False).indices
    samples = hybrid.take_along_dim(quiet[:, None, :, None], 2).flatten(2)
    # That quantile of a mean of noise powers, by Wilson and Hilferty's formula.
    terms = len(outer)
    quantile = (1 - 1 / (9 * terms) + NormalDist().inv_cdf(QUIETEST) / (3 * math.sqrt(terms))) ** 3
    return samples, floors.mean((1, 2)) / quantile


def _diffuse_power(kspace: Tensor, band: Tensor, steps: int) -> Tensor:
    """The power of the samples in a band, less what comes from bright spots and edges of the image.

    Approximate message passing with a local Wiener filter peels those off. Its residual keeps the noise whole.
    """
    density = band.float().mean()
    measured = residual = kspace * band
    image = torch.zeros_like(kspace)
    levels = [power(residual).mean((1, 2, 3), keepdim=True) / density]
    for _ in range(steps):
        noisy = image + ifft(residual) / density
        local = blur(power(noisy).mean(1, keepdim=True), 2.5).real.clamp_min(1e-30)
        gain = (1 - 1.5 * levels[-1] / (density * local)).clamp_min(0)
        image = gain * noisy
        residual = measured - band * fft(image) + residual * gain.mean((2, 3), keepdim=True) / density
        levels.append(power(residual).mean((1, 2, 3), keepdim=True) / density)
    return torch.stack(levels).nan_to_num(torch.inf).amin(0).flatten()


def shrunk_covariance(samples: Tensor) -> Tensor:
    """The sample covariance with a mean diagonal of 1. Correlations shrink by their share of sampling error."""
    coils, count = samples.shape[1:]
    identity = torch.eye(coils)
    deviations = power(samples).mean(2, keepdim=True).clamp_min(1e-30).sqrt()
    standardised = samples / deviations
    excess = standardised @ standardised.mH / count * (1 - identity)
    kept = (1 - coils**2 / count / power(excess).sum((1, 2), keepdim=True)).clamp_min(0)
    deviations = deviations / deviations.square().mean(1, keepdim=True).sqrt()
    return (identity + kept * excess) * deviations * deviations.mT


def _offsets(side: int) -> Tensor:
    return (torch.arange(side) - side // 2) / side
