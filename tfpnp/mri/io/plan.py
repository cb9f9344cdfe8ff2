"""Which scans there are to reconstruct, and where their images go."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tfpnp.data.folders import visible_files
from tfpnp.errors import require
from tfpnp.mri.io.cfl import header_of
from tfpnp.mri.io.containers import is_twix, vendor_advice
from tfpnp.mri.io.formats import SCAN_SUFFIXES
from tfpnp.mri.io.outputs import suffix_of


@dataclass(frozen=True)
class Plan:
    """jobs: each scan with its image. skipped: the files that are not read, by the reason."""

    jobs: list[tuple[Path, Path]]
    skipped: dict[str, list[Path]] = field(default_factory=dict)

    def skipped_in_words(self) -> list[str]:
        return [
            f"skipped {len(files)} file{'s, such as' if len(files) > 1 else ','} {files[0]}: {reason}"
            for reason, files in self.skipped.items()
        ]


def plan_folder(source: Path, output: Path, suffix: str, extras: list[str], trajectory: Path | None = None) -> Plan:
    """A folder is mirrored, and names that would clash keep their own suffix.

    extras: as for `with_extras`. trajectory: a file that is no scan, though it may lie among them.
    """
    require(not output.is_file(), f"{output} is a file, but must be a folder")
    if not source.is_dir():
        return Plan([(source, output / f"{Path(source.name).with_suffix('')}.{suffix}")])
    require(not (output.exists() and output.samefile(source)), "the output folder is the input folder")
    files = visible_files(source)
    if not source.resolve().is_relative_to(output.resolve()):
        files = [file for file in files if not file.parent.resolve().is_relative_to(output.resolve())]
    if trajectory:
        files = [file for file in files if not _is_part_of(file, trajectory)]
    scans, skipped = _sort_files(files)
    names = [scan.relative_to(source) for scan in scans]
    uses = Counter(name.with_suffix("") for name in names)
    stems = [name if uses[name.with_suffix("")] > 1 else name.with_suffix("") for name in names]
    images = [output / f"{stem}.{suffix}" for stem in stems]
    plan = Plan(list(zip(scans, images, strict=True)), skipped)
    require(scans, "; ".join([f"{source} holds no {', '.join(SCAN_SUFFIXES)} scans", *plan.skipped_in_words()]))

    written = [path.resolve() for image in images for path in with_extras(image, extras).values()]
    numbered = (path for path in written if re.search(r"\.\d{4,}\.dcm$", path.name))  # As the files of a series are.
    taken = {scan.resolve() for scan in scans} | {path.with_suffix("").with_suffix(".dcm") for path in numbered}
    clash = len(set(written)) < len(written) or not taken.isdisjoint(written)
    require(not clash, f"some images in {output} would replace scans or each other")
    return plan


def with_extras(image: Path, extras: list[str]) -> dict[str, Path]:
    """The paths of the `image`, and of its `phase`, `error` and `maps` if they are among the extras."""
    suffix = suffix_of(image)
    stem = image.name[: -len(suffix)]
    suffixes = {"phase": suffix, "error": suffix, "maps": ".cfl" if suffix == ".cfl" else ".npy"}
    return {"image": image} | {name: image.with_name(f"{stem}_{name}{suffixes[name]}") for name in extras}


def _is_part_of(file: Path, given: Path) -> bool:
    """Whether it is the given file, or one of the BART pair that has that name."""
    return file.resolve() == given.resolve() or header_of(file).resolve() == header_of(given).resolve()


def _sort_files(files: list[Path]) -> tuple[list[Path], dict[str, list[Path]]]:
    scans: list[Path] = []
    skipped: dict[str, list[Path]] = {}
    for file in files:
        if file.suffix == ".hdr" and file.with_suffix(".cfl").exists():
            continue
        reason = _reason_to_skip(file)
        (skipped.setdefault(reason, []) if reason else scans).append(file)
    return scans, skipped


def _reason_to_skip(file: Path) -> str | None:
    """A file that cannot be opened is left for its reader to report."""
    try:
        is_scan = is_twix(file) if file.suffix.lower() == ".dat" else file.name.lower().endswith(SCAN_SUFFIXES)
        return vendor_advice(file) or (None if is_scan else "it is not in a format of raw scans")
    except OSError:
        return None
