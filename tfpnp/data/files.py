"""From files to items, and dividing them by subject."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch

from tfpnp.data.augmentation import fit
from tfpnp.data.folders import fingerprint
from tfpnp.data.images import read_images
from tfpnp.data.items import ImageItem, Item

NEARLY_EMPTY = 0.05  # Slices dimmer than this share of their volume's peak are left out.


def image_items(file: Path, name: str, subject: str, size: int | None) -> list[ImageItem]:
    """The slices of an image file, padded to a square and resized if a size is given."""
    slices = torch.from_numpy(read_images(file))
    peaks, content = slices.abs().amax((1, 2)), fingerprint(file)
    items = []
    for index in (peaks > NEARLY_EMPTY * peaks.max()).nonzero()[:, 0].tolist():
        image = slices[index] / peaks[index]
        image = fit(image, size) if size else image
        label = name if len(slices) == 1 else f"{name}[{index}]"
        items.append(ImageItem(label, name, subject, content, image / image.abs().max()))
    return items


def subjects_of(names: Sequence[str], stated: Sequence[str | None]) -> list[str]:
    """A subject for each file. Files share one if their names say so, or if they state the same one themselves.

    A name's subject is its top folder, else its part before the first `_`, else the whole: the first of these that
    tells any files apart. What all files state alike, as anonymised ones do, tells nothing.
    """
    subjects = list(names)
    for separator in "/_":
        prefixes = [name.partition(separator)[0] for name in names]
        if any(separator in name for name in names) and len(set(prefixes)) > 1:
            subjects = prefixes
            break
    if len(set(stated)) > 1:
        for person in sorted(set(filter(None, stated))):
            same = {subject for subject, own in zip(subjects, stated, strict=True) if own == person}
            if len(same) > 1:
                subjects = [min(same) if subject in same else subject for subject in subjects]
    return subjects


def hold_out(items: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """The rest, and about `share` of the subjects: at least one, unless there is only one. Names alone decide."""
    subjects = sorted({item.subject for item in items}, key=_shuffled)
    held = set(subjects[: max(1, round(share * len(subjects)))] if len(subjects) > 1 else [])
    return [item for item in items if item.subject not in held], [item for item in items if item.subject in held]


def _shuffled(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="surrogateescape")).digest()
