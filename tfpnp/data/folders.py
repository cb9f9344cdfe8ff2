"""Finding files, and telling them apart."""

import hashlib
from collections import deque
from pathlib import Path

from tfpnp.errors import reading, require

_SAMPLES, _SAMPLE_BYTES = 32, 2**14


def find_files(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The file itself, or the files with these suffixes in a folder and below it, in order. Hidden ones are skipped."""
    require(path.exists(), f"{path} does not exist")
    if not path.is_dir():
        return [path]
    files = [file for file in visible_files(path) if file.name.lower().endswith(suffixes)]
    require(files, f"{path} holds no {', '.join(suffixes)} files")
    return files


def visible_files(folder: Path) -> list[Path]:
    """Every file in a folder and below it that is not hidden, in order. Links are followed, to each folder once."""
    files, seen, waiting = [], set(), deque([folder])
    while waiting:
        current = waiting.popleft()
        if current.resolve() in seen:
            continue
        seen.add(current.resolve())
        for entry in sorted(current.iterdir()):
            if entry.name.startswith("."):
                continue
            if not entry.is_dir():
                files.append(entry)
            elif entry.is_symlink():  # Links wait, so that a folder that is also there itself keeps its own name.
                waiting.append(entry)
            else:
                waiting.appendleft(entry)
    return sorted(files)


def fingerprint(path: Path) -> str:
    """A digest that survives copying and renaming: of the size and of 512 KiB spread evenly through the file."""
    with reading(path), path.open("rb") as file:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        for position in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(position)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
