"""The error for anything that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A file, array or setting cannot be used. Commands print the message as one line."""


def require(condition: object, message: str) -> None:
    """Raise InputError unless the condition holds."""
    if not condition:
        raise InputError(message)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is parsed: each format's library has error types of its own."""
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot read {path}: {error}") from error
