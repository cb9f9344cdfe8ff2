"""Working as one of several processes under torchrun. In a single process all of this does nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from tfpnp.errors import require

Value = TypeVar("Value")

PATIENCE = timedelta(hours=12)  # Shares of files or cases can be very uneven. torchrun itself notices a dead rank.


@contextmanager
def joined() -> Iterator[None]:
    """Join the other processes that torchrun started, each with its own GPU if there are any."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or dist.is_initialized():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    store, position, size = next(dist.rendezvous("env://"))
    # The store outlives a restart, and still holds the addresses of the ranks that died.
    store = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, store=store, rank=position, world_size=size, timeout=PATIENCE)
    try:
        yield
    finally:
        dist.destroy_process_group()


def require_own_gpu() -> None:
    """Refuse more ranks on a machine than it has GPUs, since NCCL cannot join two ranks that share one."""
    here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    gpus = torch.cuda.device_count()
    require(here <= gpus, f"{here} ranks cannot share {gpus} GPUs; start at most one for each, or choose the CPU")


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_first() -> bool:
    """The first rank alone writes what the ranks make together."""
    return rank() == 0


def own(values: Sequence[Value]) -> Sequence[Value]:
    """This rank's share of work that every rank lists in the same order."""
    return values[rank() :: count()]


def gather(value: Value) -> list[Value]:
    """Every rank's value, on every rank. Tensors in it must be on the CPU."""
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one exchange."""
    if count() > 1 and tensors:
        joint = torch.cat([tensor.flatten() for tensor in tensors]) / count()
        dist.all_reduce(joint)
        for tensor, part in zip(tensors, joint.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))
