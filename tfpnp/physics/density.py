"""Sampling probabilities, estimated from one mask."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

CENTRE_WINDOW = 7


def estimate_probabilities(mask: Tensor) -> Tensor:
    """For a (batch, 1, height, width) mask: 1 in fully sampled areas, and elsewhere the local share of samples."""
    gaps = F.max_pool2d(1 - mask, CENTRE_WINDOW, 1, CENTRE_WINDOW // 2)
    sparse = 1 - F.max_pool2d(1 - gaps, CENTRE_WINDOW, 1, CENTRE_WINDOW // 2)
    share = _smooth(mask * sparse) / _smooth(sparse).clamp_min(1e-6)
    return torch.where(sparse > 0, share, 1).clamp(0.01, 1)


def _smooth(values: Tensor) -> Tensor:
    for _ in range(2):
        side = values.shape[2]
        offsets = torch.arange(side, device=values.device)
        width = max(2.0, math.sqrt(side) / 3)
        values = values.mT @ torch.exp(-0.5 * ((offsets[:, None] - offsets) / width) ** 2)
    return values
