"""Digests of Python objects that are the same in every process."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor


def digest(values: Mapping[str, object]) -> str:
    """Of tensors by their numbers, of modules by their weights, and of the rest by its repr.

    Stored policies know their denoiser by this, so it must never change. Where a repr holds a memory address, and so
    could never be met again, `content_digest` takes its place.
    """
    total = hashlib.sha256()
    for _, value in sorted(values.items()):
        if isinstance(value, Tensor):
            total.update(_numbers(value))
        elif isinstance(value, torch.nn.Module):
            total.update(f"{value!r}{digest(value.state_dict())}".encode())
        else:
            total.update((content_digest(value) if " at 0x" in repr(value) else repr(value)).encode())
    return total.hexdigest()[:12]


def content_digest(value: object) -> str:
    """Of everything that an object holds: attributes, items, numbers, and functions with their code and closures."""
    total = hashlib.sha256()
    for piece in _pieces(value, {}):
        total.update(len(piece).to_bytes(8) + piece)
    return total.hexdigest()[:24]


def _pieces(value: Any, open_objects: dict[int, Any]) -> Iterator[bytes]:
    yield type(value).__qualname__.encode()
    if isinstance(value, Tensor):
        yield from (repr(value.shape).encode(), _numbers(value))
    elif isinstance(value, np.ndarray):
        yield from (repr((value.shape, value.dtype)).encode(), value.tobytes())
    elif (parts := _parts(value)) is None:
        yield repr(value).partition(" at 0x")[0].encode()
    elif id(value) not in open_objects:  # An object may refer back to itself.
        for part in parts:
            yield from _pieces(part, open_objects | {id(value): value})


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, type) or inspect.ismodule(value):
        return [value.__name__]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(content_digest, value))
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, captured]
    if isinstance(value, CodeType):
        return _code(value)
    return [vars(value)] if hasattr(value, "__dict__") else None


def _code(code: CodeType) -> list[Any]:
    """Source text is preferred, since bytecode differs between versions of Python."""
    try:
        return [inspect.getsource(code), code.co_names]
    except OSError:
        return [code.co_code, code.co_consts, code.co_names]


def _numbers(tensor: Tensor) -> bytes:
    numbers = tensor.detach().cpu().to_dense().resolve_conj()
    return numbers.to(torch.promote_types(numbers.dtype, torch.float32)).contiguous().numpy().tobytes()
