"""torch.compile and CUDA graphs, as switches around unchanged functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.errors import require

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Compiler:
    """Wraps functions of fixed shapes that never wait for the device. With both switches off it changes nothing.

    Attributes:
        compile: Fuse their kernels with torch.compile.
        cuda_graphs: Record their kernels once for each shape, and replay them with one launch.
    """

    compile: bool = False
    cuda_graphs: bool = False

    def check(self, device: torch.device) -> None:
        """Raise InputError if the switches cannot be used on the device."""
        require(device.type == "cuda" or not self.cuda_graphs, f"cuda_graphs needs a CUDA device, but got {device}")

    def __call__(self, function: Function) -> Function:
        if not self.cuda_graphs:
            return cast(Function, torch.compile(function)) if self.compile else function
        if self.compile:
            replayed = torch.compile(function, mode="reduce-overhead")
        else:
            replayed = torch.compile(function, backend="cudagraphs")

        def with_own_memory(*arguments: Any) -> Any:
            """The next replay overwrites a graph's outputs."""
            result = replayed(*arguments)
            if isinstance(result, tuple):
                return tuple(batches.map_samples(_cloned, part) for part in result)
            return batches.map_samples(_cloned, result)

        return cast(Function, with_own_memory)


def _cloned(values: Tensor | batches.Objects) -> Tensor | batches.Objects:
    return values.clone() if isinstance(values, Tensor) else values
