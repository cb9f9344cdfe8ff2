"""Finding files, and telling them apart."""

import hashlib
from pathlib import Path

from tfpnp.errors import reading, require

_SAMPLES, _SAMPLE_BYTES = 32, 2**14


def find_files(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The file itself, or the files with these suffixes in a folder and below it, in order. Hidden ones are skipped."""
    require(path.exists(), f"{path} does not exist")
    if not path.is_dir():
        return [path]
    visible = (f for f in path.rglob("*") if not any(part.startswith(".") for part in f.relative_to(path).parts))
    files = sorted(file for file in visible if file.name.lower().endswith(suffixes) and not file.is_dir())
    require(files, f"{path} holds no {', '.join(suffixes)} files")
    return files


def fingerprint(path: Path) -> str:
    """A digest that survives copying and renaming: of the size and of 512 KiB spread evenly through the file."""
    with reading(path), path.open("rb") as file:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        for position in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(position)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
