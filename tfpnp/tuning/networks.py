"""The small networks of the actor and the critic."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Shifts and scales each feature or channel by fixed statistics, and limits values far outside them."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("spread", torch.ones(per_channel))

    def fit(self, observations: Tensor) -> None:
        values = observations.transpose(0, 1).flatten(1)
        self.mean.copy_(values.mean(1).view_as(self.mean))
        self.spread.copy_(values.std(1, correction=0).clamp_min(0.2).view_as(self.spread))

    def forward(self, observations: Tensor) -> Tensor:
        return ((observations - self.mean) / self.spread).clamp(-5, 5)


def make_network(shape: tuple[int, ...], width: int, outputs: int) -> nn.Sequential:
    """Two hidden layers, behind a convolutional encoder if the input is images. Its outputs start at zero."""
    layers: list[nn.Module] = []
    inputs = shape[0]
    if len(shape) > 1:
        channels = [inputs, width // 4, width // 2, width // 2, width]
        for before, after in pairwise(channels):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(1, after), nn.SiLU()]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        inputs = width
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    # An episode's first state is far from all others; without the norm, its outputs would move much faster than theirs.
    layers += [nn.Linear(inputs, width), nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
    return nn.Sequential(*layers, last)
