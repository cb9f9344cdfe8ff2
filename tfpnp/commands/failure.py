"""How a command ends when it cannot go on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tfpnp.errors import InputError


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


@contextmanager
def clean_exit() -> Iterator[None]:
    """End with one line and a non-zero status on Ctrl-C, on a file system error, or on bad input."""
    try:
        yield
    except (OSError, InputError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
