"""Reproducible random patterns that need no generator, so that a solver's step stays a pure function."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def random_signs(shape: Sequence[int], counter: Tensor, *, real: bool = False) -> Tensor:
    """(batch, *shape) complex values (±1 ± i) / √2, or ±1. Each sample's pattern depends only on its counter."""
    bits = _hash(shape, counter)
    first, second = (((bits >> shift) & 1).float() * 2 - 1 for shift in (30, 29))
    return torch.complex(first, 0 * second) if real else torch.complex(first, second) * math.sqrt(0.5)


def random_normal(shape: Sequence[int], counter: Tensor) -> Tensor:
    """(batch, *shape) real standard normal values."""
    return torch.special.ndtri(random_uniform(shape, counter))


def random_uniform(shape: Sequence[int], counter: Tensor) -> Tensor:
    """(batch, *shape) values between 0 and 1."""
    return ((_hash(shape, counter) >> 9).float() + 0.5) / 2**22


def _hash(shape: Sequence[int], counter: Tensor) -> Tensor:
    """31 mixed bits for each position, by rounds of shifting and multiplying."""
    position = torch.arange(math.prod(shape), device=counter.device)
    bits = (position + (counter.long().view(-1, 1) + 1) * 0x2545F491) & 0x7FFFFFFF
    for factor in (0x45D9F3B, 0x119DE1F3, 0x2C1B3C6D):
        bits = ((bits ^ (bits >> 15)) * factor) & 0x7FFFFFFF
    return bits.view(-1, *shape)
