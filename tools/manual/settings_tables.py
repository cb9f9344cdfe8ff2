"""MkDocs hook: tables of settings, from the descriptions beside their fields.

`<!-- settings module:Class PREFIX -->` becomes a table of a dataclass's fields, and `<!-- presets GROUP -->` one of the
files in conf/GROUP. Whatever has no description fails the build.
"""

import json
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import griffe
from mkdocs.exceptions import PluginError

ROOT = Path(__file__).resolve().parents[2]


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = re.sub(r"^<!-- settings (.+) -->$", lambda found: _settings(*found[1].split()), markdown, flags=re.M)
    return re.sub(r"^<!-- presets (\w+) -->$", lambda found: _presets(found[1]), markdown, flags=re.M)


def _settings(reference: str, prefix: str = "") -> str:
    defaults = pkgutil.resolve_name(reference)()
    rows = []
    for field in fields(defaults):
        value = getattr(defaults, field.name)
        description = _description(type(defaults), field.name)
        if isinstance(value, Enum):
            description += "".join(f"<br>`{one.name}`: {_description(type(value), one.name)}" for one in type(value))
        rows.append((_assignment(prefix + field.name, value), description))
    return _table(("Setting and default", "Meaning"), rows)


def _presets(group: str) -> str:
    rows = []
    for file in sorted((ROOT / "conf" / group).glob("*.yaml")):
        comments = re.findall(r"^# (?!@package)(.+)", file.read_text("utf-8"), re.M)
        if not comments:
            raise PluginError(f"{file} has no comment that describes it")
        rows.append((f"`{group}={file.stem}`", " ".join(comments)))
    return _table(("Preset", "Meaning"), rows)


def _description(kind: type, name: str) -> str:
    docstring = _package()[kind.__module__.removeprefix("tfpnp.")][kind.__name__][name].docstring
    if not docstring:
        raise PluginError(f"{kind.__name__}.{name} has no description beside it")
    return " ".join(docstring.value.split())


def _assignment(key: str, value: Any) -> str:
    """As on the command line. A group of settings shows only where it departs from the group's own defaults."""
    if is_dataclass(value):
        usual = vars(type(value)())
        changes = [_assignment(f"{key}.{name}", own) for name, own in vars(value).items() if own != usual[name]]
        return "<br>".join([f"`{key}.*`", *changes])
    written = json.dumps(value).replace('"', "")
    return f"`{key}`=<wbr>`{written}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


@cache
def _package() -> Any:
    return griffe.load("tfpnp", search_paths=[ROOT / "build/layout"], try_relative_path=False, allow_inspection=False)
