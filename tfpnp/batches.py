"""Select and join samples of a batch: a dataclass, possibly nested, whose tensors have the sample axis first.

A class whose samples share some fields lists the others in `per_sample`. Shared fields are never indexed or joined.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import chain
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from tfpnp.errors import require
from tfpnp.hardware import upload

Batch = TypeVar("Batch")

_shared_copies = WeakIdKeyDictionary()


class Objects(tuple):
    """Any Python object for each sample. Selecting among them waits for the device."""


@dataclass(frozen=True)
class Placed(Generic[Batch]):
    """A batch that is part of a larger set, such as one of several layouts.

    Attributes:
        places: Where each sample stands in that set.
    """

    places: Tensor
    batch: Batch

    def __len__(self) -> int:
        return len(self.places)


def map_tensors(function: Callable[..., Tensor], first: Batch, *others: Batch) -> Batch:
    """Apply a function to the matching tensors, shared or not, of one or more batches. The rest is the first's."""
    batch: Any = first
    if isinstance(batch, Tensor):
        return function(first, *others)  # type: ignore[return-value]
    return _rebuilt(lambda *parts: map_tensors(function, *parts), _field_names(batch), first, *others)


def map_samples(function: Callable[..., Any], first: Batch, *others: Batch) -> Batch:
    """Apply a function to the matching tensors and `Objects` that have a sample axis."""
    if isinstance(first, Tensor | Objects):
        return function(first, *others)
    return _rebuilt(lambda *parts: map_samples(function, *parts), _sample_field_names(first), first, *others)


def take(batch: Batch, index: Tensor | slice) -> Batch:
    """The samples at the given positions."""

    def pick(values: Tensor | Objects) -> Tensor | Objects:
        if isinstance(values, Tensor):
            return values[index]
        positions = torch.arange(len(values))[index.cpu() if isinstance(index, Tensor) else index]
        return Objects(values[position] for position in positions.tolist())

    return map_samples(pick, batch)


def select(batch: Batch, chosen: Tensor, count: int) -> Batch:
    """The samples at which `chosen` is true. Since their `count` is given, nothing waits for the device."""
    if count == len(chosen):
        return batch
    return take(batch, chosen.argsort(descending=True, stable=True)[:count])


def put(batch: Batch, index: Tensor, samples: Batch) -> Batch:
    """A batch of tensors, with other samples at the given positions."""
    return map_samples(lambda values, new: values.index_put((index,), new), batch, samples)


def split(batch: Batch, count: int) -> list[Batch]:
    """Batches of one sample each, which share the memory of the whole."""
    return [take(batch, slice(i, i + 1)) for i in range(count)]


def join(batches: Sequence[Batch]) -> Batch:
    """One batch from several of the same layout."""

    def concatenate(*parts: Any) -> Tensor | Objects:
        return torch.cat(parts) if isinstance(parts[0], Tensor) else Objects(chain(*parts))

    return batches[0] if len(batches) == 1 else map_samples(concatenate, *batches)


def join_by_layout(batches: Sequence[Batch]) -> list[Batch]:
    """One batch for each layout."""
    return [join([batches[position] for position in group]) for group in group_by_layout(batches)]


def expand(batch: Batch, count: int) -> Batch:
    """The batch with its tensors of one sample repeated for `count` samples."""

    def repeat(values: Any) -> Any:
        fits = len(values) in (1, count)
        require(fits, f"{type(batch).__name__} has values for {len(values)} samples, but the batch has {count}")
        return values if len(values) == count else take(values, torch.zeros(count, dtype=torch.long))

    return map_samples(repeat, batch)


def detach(batch: Batch) -> Batch:
    return map_samples(lambda values: values.detach() if isinstance(values, Tensor) else values, batch)


def to_device(batch: Batch, device: torch.device) -> Batch:
    return map_tensors(lambda tensor: tensor.to(device), batch)


def send(batch: Batch, device: torch.device) -> Batch:
    """A batch of the host on the device, in one transfer that nothing waits for.

    A shared tensor is sent only the first time, so batches that can be joined still can be when they have arrived.
    """
    if device.type == "cpu":
        return batch
    own: list[Tensor] = []

    def gather(values: Any) -> Any:
        if isinstance(values, Tensor):
            own.append(values)
        return values

    def on_device(tensor: Tensor) -> Tensor:
        if id(tensor) in arrived:
            return arrived[id(tensor)]
        copies = _shared_copies.setdefault(tensor, {})
        if device not in copies:
            copies[device] = tensor.to(device)
        return copies[device]

    map_samples(gather, batch)
    arrived = dict(zip(map(id, own), upload(own, device), strict=True))
    return map_tensors(on_device, batch)


def where(condition: Tensor, if_true: Batch, if_false: Batch) -> Batch:
    """Choose between two batches sample by sample."""

    def choose(a: Any, b: Any) -> Any:
        if a is b:
            return a
        if isinstance(a, Tensor):
            return torch.where(condition.view(-1, *[1] * (a.ndim - 1)), a, b)
        return Objects(x if chosen else y for chosen, x, y in zip(condition.tolist(), a, b, strict=True))

    return map_samples(choose, if_true, if_false)


def layout(batch: Any) -> Hashable:
    """Equal for batches that can be joined: of the same classes and shapes, and sharing the very same tensors."""
    if isinstance(batch, Tensor):
        return batch.shape[1:], batch.dtype
    if isinstance(batch, Objects):
        return Objects
    if not _field_names(batch):
        return _identity(batch)
    own = _sample_field_names(batch)
    parts = ((layout if name in own else _identity)(getattr(batch, name)) for name in _field_names(batch))
    return type(batch), *parts


def group_by_layout(batches: Sequence[Any]) -> list[list[int]]:
    """Positions of the batches that can be joined, such as those of one image size and coil count."""
    groups: dict[Hashable, list[int]] = {}
    for position, batch in enumerate(batches):
        groups.setdefault(layout(batch), []).append(position)
    return list(groups.values())


def _identity(value: Any) -> Hashable:
    return value if isinstance(value, Hashable) and not isinstance(value, Tensor) else id(value)


def _field_names(batch: Any) -> Sequence[str]:
    return [field.name for field in fields(batch)] if is_dataclass(batch) and not isinstance(batch, type) else ()


def _sample_field_names(batch: Any) -> Sequence[str]:
    declared = getattr(batch, "per_sample", None)
    return _field_names(batch) if declared is None else declared


def _rebuilt(function: Callable[..., Any], names: Sequence[str], first: Any, *others: Any) -> Any:
    changes = {name: function(*(getattr(batch, name) for batch in (first, *others))) for name in names}
    return replace(first, **changes) if changes else first
