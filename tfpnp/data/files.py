"""Finding a dataset's files, and dividing them by subject."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch

from tfpnp.data.folders import find_files, fingerprint
from tfpnp.data.images import IMAGE_SUFFIXES, read_images
from tfpnp.data.items import Item
from tfpnp.data.simulated import ImageItem, fit
from tfpnp.errors import require
from tfpnp.mri.io.formats import SCAN_SUFFIXES, holds_kspace
from tfpnp.mri.raw import RawItem, RawVolume

NEARLY_EMPTY = 0.05  # Slices dimmer than this share of their volume's peak are left out.


def load_items(path: Path, size: int | None) -> list[Item]:
    """Every slice of a file, or of the files in a folder and below it."""
    files = find_files(path, tuple(dict.fromkeys(IMAGE_SUFFIXES + SCAN_SUFFIXES)))
    names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files]
    items: list[Item] = []
    for file, name, subject in zip(files, names, _subjects(names), strict=True):
        items += _raw_items(file, name) if holds_kspace(file) else _image_items(file, name, subject, size)
    require(items, f"every image in {path} is blank")
    return items


def hold_out(items: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """The rest, and about `share` of the subjects: at least one, unless there is only one. Names alone decide."""
    subjects = sorted({item.subject for item in items}, key=lambda name: hashlib.sha256(name.encode()).digest())
    held = set(subjects[: max(1, round(share * len(subjects)))] if len(subjects) > 1 else [])
    return [item for item in items if item.subject not in held], [item for item in items if item.subject in held]


def _subjects(names: list[str]) -> list[str]:
    """The top folder, else the part of the name before the first `_`, else the file: the first that tells any apart."""
    for separator in "/_":
        subjects = [name.partition(separator)[0] for name in names]
        if any(separator in name for name in names) and len(set(subjects)) > 1:
            return subjects
    return names


def _raw_items(file: Path, name: str) -> list[RawItem]:
    """Each volume counts as a subject of its own."""
    volume, content = RawVolume(file), fingerprint(file)
    return [RawItem(f"{name}[{index}]", name, name, content, volume, index) for index in range(len(volume.scan))]


def _image_items(file: Path, name: str, subject: str, size: int | None) -> list[ImageItem]:
    slices = torch.from_numpy(read_images(file))
    peaks, content = slices.abs().amax((1, 2)), fingerprint(file)
    items = []
    for index in (peaks > NEARLY_EMPTY * peaks.max()).nonzero()[:, 0].tolist():
        image = slices[index] / peaks[index]
        image = fit(image, size) if size else image
        label = name if len(slices) == 1 else f"{name}[{index}]"
        items.append(ImageItem(label, name, subject, content, image / image.abs().max()))
    return items
