"""How a command ends when it cannot go on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


@contextmanager
def clean_exit(*expected: type[Exception]) -> Iterator[None]:
    """End with one line and a non-zero status on Ctrl-C, on a file system error, or on an expected error."""
    try:
        yield
    except (OSError, *expected) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
