"""Users' arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Set torch's default for a while. Networks and solvers need float32, whatever default the caller has set."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
