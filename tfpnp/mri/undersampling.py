"""The mask of a training or test problem."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.conditions import Conditions
from tfpnp.errors import require
from tfpnp.mri.io.masks import read_mask
from tfpnp.mri.masks import MASKS


def draw_mask(conditions: Conditions, shape: tuple[int, int], rng: Generator, *, calibration: bool = False) -> Tensor:
    """A float (1, 1, height, width) mask, if asked with a centre that is large enough to estimate maps from."""
    name = conditions["mask"]
    if name in MASKS:
        centre = min(max(round(0.08 * shape[1]), 12), 24) if calibration else None
        mask = MASKS[name](shape, conditions["acceleration"], rng, centre=centre)
    else:
        mask = users_mask(name)
        fits = all(given in (1, side) for given, side in zip(mask.shape[::-1], shape[::-1], strict=False))
        require(
            fits, f"the mask in {name} has shape {mask.shape}, but the image has {shape}; see data.size and data.crop"
        )
    return torch.tensor(np.broadcast_to(mask, shape), dtype=torch.float32)[None, None]


@cache
def users_mask(path: str) -> np.ndarray:
    require(Path(path).is_file(), f"mask {path!r} is neither a file nor one of: {', '.join(MASKS)}")
    return read_mask(Path(path))
