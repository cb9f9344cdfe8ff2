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
        if not (self.compile or self.cuda_graphs):
            return function
        if self.compile:
            compiled = torch.compile(function, mode="reduce-overhead" if self.cuda_graphs else None)
        else:
            compiled = torch.compile(function, backend="cudagraphs")
        is_warm = False

        def call(*arguments: Any) -> Any:
            nonlocal is_warm
            if not is_warm:  # The first call builds networks and tables, which is no part of the graph.
                is_warm = True
                return function(*arguments)
            result = compiled(*arguments)
            return _copied(result) if self.cuda_graphs else result

        return cast(Function, call)


def _copied(result: Any) -> Any:
    """A batch, or a tuple of them, in memory that the graph's next replay does not overwrite."""
    if isinstance(result, tuple):
        return tuple(_copied(part) for part in result)
    return batches.map_samples(lambda part: part.clone() if isinstance(part, Tensor) else part, result)
