"""Select and join samples of a batch: a dataclass, possibly nested, whose tensors have the sample axis first."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

Batch = TypeVar("Batch")


def map_tensors(function: Callable[..., Tensor], first: Batch, *others: Batch) -> Batch:
    """Apply a function to the matching tensors of one or more batches. Other fields come from the first."""
    batch: Any = first
    if isinstance(batch, Tensor):
        batch = function(first, *others)
    elif is_dataclass(batch) and not isinstance(batch, type):
        names = [field.name for field in fields(batch)]
        batch = replace(batch, **{n: map_tensors(function, *(getattr(b, n) for b in (first, *others))) for n in names})
    return batch


def take(batch: Batch, index: Tensor | slice) -> Batch:
    """The samples at the given positions."""
    return map_tensors(lambda tensor: tensor[index], batch)


def split(batch: Batch, count: int) -> list[Batch]:
    """Batches of one sample each, which share the memory of the whole."""
    return [take(batch, slice(i, i + 1)) for i in range(count)]


def join(batches: Sequence[Batch]) -> Batch:
    """One batch from several of the same layout."""
    return batches[0] if len(batches) == 1 else map_tensors(lambda *tensors: torch.cat(tensors), *batches)


def detach(batch: Batch) -> Batch:
    return map_tensors(Tensor.detach, batch)


def to_device(batch: Batch, device: torch.device) -> Batch:
    return map_tensors(lambda tensor: tensor.to(device), batch)


def where(condition: Tensor, if_true: Batch, if_false: Batch) -> Batch:
    """Choose between two batches sample by sample."""

    def choose(a: Tensor, b: Tensor) -> Tensor:
        return a if a is b else torch.where(condition.view(-1, *[1] * (a.ndim - 1)), a, b)

    return map_tensors(choose, if_true, if_false)


def layout(batch: Any) -> Hashable:
    """Equal for batches that can be joined."""
    if isinstance(batch, Tensor):
        return batch.shape[1:], batch.dtype
    if is_dataclass(batch):
        return tuple((field.name, layout(getattr(batch, field.name))) for field in fields(batch))
    return batch


def group_by_layout(batches: Sequence[Any]) -> list[list[int]]:
    """Positions of the batches that can be joined, such as those of one image size and coil count."""
    groups: dict[Hashable, list[int]] = {}
    for position, batch in enumerate(batches):
        groups.setdefault(layout(batch), []).append(position)
    return list(groups.values())
