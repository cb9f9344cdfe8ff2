"""Users' own objects, named as `module:name`. Only names that a user gives are imported, never one from a file."""

import pkgutil
import re
import sys
from pathlib import Path
from typing import Any, TypeVar

from tfpnp.errors import InputError, require

Kind = TypeVar("Kind")


def is_reference(name: object) -> bool:
    """Whether it has the form `module:name`, and is not a file."""
    return isinstance(name, str) and bool(re.fullmatch(r"[\w.]+:[\w.]+", name)) and not Path(name).exists()


def load(reference: str, role: str) -> Any:
    """The named object. Modules are looked for on Python's path, and then in the working folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {role} {reference}: {error}; is its folder on PYTHONPATH?") from error


def instance(reference: str, kind: type[Kind], role: str) -> Kind:
    """The named object, or what the named class or function gives when it is called with no arguments."""
    found = load(reference, role)
    wanted = f"{role} {reference} must be a {kind.__name__}, or a class or function that makes one from no arguments"
    if callable(found) and not isinstance(found, kind):
        try:
            found = found()
        except TypeError as error:
            raise InputError(f"{wanted}: {error}") from error
    require(isinstance(found, kind), f"{wanted}, but gives a {type(found).__name__}")
    return found
