"""Users' arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp.errors import require

Array = np.ndarray | Tensor


def as_tensor(values: Any, name: str) -> Tensor:
    """A tensor from a tensor or from anything that NumPy takes, in any byte order or memory layout."""
    if isinstance(values, Tensor):
        return values.detach().resolve_conj()
    array = np.asarray(values)
    require(array.dtype.kind in "biufc", f"{name} must hold numbers, but holds {array.dtype}")
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
