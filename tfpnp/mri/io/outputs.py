"""The files of an output, which appear only once all are whole. The main one comes last, and shows that it is done."""

import json
import os
import re
import tempfile
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from tfpnp.errors import InputError, reading, require
from tfpnp.mri.io import cfl, dicom
from tfpnp.mri.io.volume import Volume
from tfpnp.mri.io.writers import FORMATS, record_beside

# The start of a record, a whole BART header, or a DICOM file of ours.
_OUR_OWN = re.compile(rb'\A\{"version": "|\A# Dimensions\n[\d ]+\n\Z|DICM.*TFPnP', re.DOTALL)


def suffix_of(path: Path) -> str:
    for suffix in FORMATS:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"cannot tell the format of {path} from its name; end it with one of: {', '.join(FORMATS)}")


def main_file(path: Path) -> Path | None:
    """The file whose presence shows that this output was finished, if it is there."""
    candidates = [path, dicom.numbered(path, 1)] if suffix_of(path) == ".dcm" else [path]
    return next((file for file in candidates if file.exists()), None)


def existing_files(path: Path) -> list[Path]:
    """Whatever is there that writing to this path would replace."""
    suffix, files = suffix_of(path), [path]
    if suffix == ".dcm":
        files += [dicom.numbered(path, 1), *takewhile(Path.exists, (dicom.numbered(path, n) for n in count(2)))]
    if suffix == ".cfl":
        files.append(cfl.header_of(path))
    if suffix in (".cfl", ".npy"):
        files.append(record_beside(path))
    return [file for file in files if file.exists()]


def stored_record(path: Path) -> dict[str, Any] | None:
    """The record of a finished output. None if there is no output, or if another program wrote it."""
    file = main_file(path)
    try:
        with reading(path):
            record = json.loads(FORMATS[suffix_of(path)].read_record(file)) if file else {}
            return record if {"version", "solver", "slices"} <= record.keys() else None
    except InputError:
        return None


def require_free(path: Path, overwrite: bool) -> None:
    _require_replaceable(existing_files(path), main_file(path) is not None, overwrite)


def write_volume(path: Path, volume: Volume, *, overwrite: bool = False) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        staged = Path(folder, path.name)
        FORMATS[suffix_of(path)].write(volume, staged)
        main = main_file(staged)
        files = sorted(Path(folder).iterdir(), key=lambda file: (file == main, file))
        for file in files:
            with file.open("rb+") as content:
                os.fsync(content.fileno())
        targets = (path.with_name(file.name) for file in files)
        old = list(dict.fromkeys([*existing_files(path), *filter(Path.exists, targets)]))
        _require_replaceable(old, main_file(path) is not None, overwrite)
        # The main file goes first, so that a kill never leaves old and new files as one output.
        for file in old[:1] + old[:0:-1]:
            file.unlink(missing_ok=True)
        for file in files:
            file.replace(path.with_name(file.name))


def _require_replaceable(files: list[Path], finished: bool, overwrite: bool) -> None:
    """What a killed run left of an unfinished output is no obstacle."""
    for file in files:
        require(not file.is_dir(), f"{file} is a folder")
        with file.open("rb") as content:
            left_over = not finished and _OUR_OWN.search(content.read(1024))
        require(overwrite or left_over, f"{file} exists; give --overwrite to replace it")
