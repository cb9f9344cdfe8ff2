"""Choosing the phase of coil maps, which the data leave open at every pixel."""

import torch
from torch import Tensor

from tfpnp.hardware import upload
from tfpnp.mri.calibration.coils import mix, with_a_fixed_phase
from tfpnp.transforms.algebra import power

STARTS = 5  # Along each axis.
STEPS = 10
FAINT = 0.01  # The power, of 1 at most, under which a virtual coil counts as blind.
POLE = 10.0  # Outweighs any difference in evenness.
CONTINUOUS = 0.7  # The least overlap of neighbouring maps.


def reference_coil(maps: Tensor, tissue: Tensor) -> Tensor:
    """(batch, coils) weights of a virtual coil that sees all of the tissue, like a body coil.

    The image takes that coil's phase, which has a pole wherever the coil is blind. The candidates are the coils that
    are matched to single pixels, before and after they are made more even. Of those with the fewest poles, the
    most even is taken.
    maps: (batch, coils, height, width), of unit norm. tissue: (batch, height, width) weights.
    """
    starts = [torch.arange(1, STARTS + 1) * side // (STARTS + 1) for side in maps.shape[2:]]
    rows, columns = upload(starts, maps.device)
    matched = maps[:, :, rows][..., columns].flatten(2).mH
    candidates = torch.cat([matched, _evened(matched, maps.flatten(2), tissue.flatten(1)[:, None])], 1)
    seen = mix(candidates, maps)
    evenness = (tissue[:, None] * (power(seen) + FAINT).log()).mean((2, 3))
    best = (evenness - POLE * _poles(seen, maps, tissue > 0.1)).argmax(1)
    return with_a_fixed_phase(candidates.take_along_dim(best[:, None, None], 1)[:, 0])


def _evened(weights: Tensor, maps: Tensor, tissue: Tensor) -> Tensor:
    """Raise the mean logarithm of each virtual coil's power."""
    weighted = (tissue * maps).mH.resolve_conj()
    for _ in range(STEPS):
        seen = weights @ maps
        gradient = (seen / (power(seen) + FAINT)) @ weighted
        weights = weights.addcdiv(gradient, _length(gradient).clamp_min(1e-15))
        weights = weights / _length(weights)  # The gradient never opposes the weights, so this is at least 1.
    return weights


def _poles(seen: Tensor, maps: Tensor, inside: Tensor) -> Tensor:
    """(batch, candidates): how many squares of four pixels the phase winds around, where the maps are continuous."""
    turns = []
    for axis in (-2, -1):
        overlap = (maps * maps.roll(1, axis).conj()).sum(1)
        inside = inside & (overlap.abs() > CONTINUOUS)
        turns.append((overlap[:, None] * seen.conj() * seen.roll(1, axis)).angle())
    down, across = turns
    winding = down - down.roll(1, -1) - across + across.roll(1, -2)
    inside = inside & inside.roll(1, -2) & inside.roll(1, -1)
    return ((winding.abs() > torch.pi) & inside[:, None]).sum((2, 3))


def in_phase_with(reference: Tensor, maps: Tensor) -> Tensor:
    """(batch, sets, coils, height, width) maps, turned at each pixel so that the reference coil has no phase."""
    seen = torch.einsum("bc,bschw->bshw", reference, maps)
    return maps * torch.exp(-1j * seen.angle())[:, :, None]


def _length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=2, keepdim=True)
