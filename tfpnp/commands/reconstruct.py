"""tfpnp-reconstruct: reconstruct a raw scan, or a folder of them. The libraries load after the arguments are read."""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from tfpnp.commands.failure import clean_exit, one_line
from tfpnp.data.folders import find_files
from tfpnp.errors import InputError, require

FORMATS = ("nii.gz", "nii", "h5", "cfl", "npy", "png")


def main() -> None:
    arguments = vars(_parser().parse_args())
    source, output, suffix = (arguments.pop(name) for name in ("input", "output", "format"))
    with clean_exit(), warnings.catch_warnings():
        from tfpnp import ranks
        from tfpnp.mri.volumes import FileOptions, FileReconstructor

        with ranks.joined():
            jobs = ranks.gather(_plan(source, output, suffix))[0]  # No rank writes until all have looked.
            reconstruct, own = FileReconstructor(FileOptions(**arguments)), ranks.own(jobs)
            bar = tqdm(own, unit="file", disable=len(jobs) == 1 or not ranks.is_first())
            written = [_attempt(reconstruct, scan, image, source.is_dir()) for scan, image in bar]
            failures = sum(ranks.gather(written.count(False)))
        require(not failures, f"{failures} of {len(jobs)} files failed; the others were written to {output}")


def _attempt(reconstruct: Callable[[Path, Path], dict], scan: Path, image: Path, go_on: bool) -> bool:
    """Whether the image was written. A failure is printed if the other files are to go on, and raised if not."""
    warnings.simplefilter("default", RuntimeWarning)
    warnings.showwarning = lambda message, *_: tqdm.write(f"warning: {scan}: {message}", sys.stderr)
    try:
        record = reconstruct(scan, image)
    except (InputError, OSError, RuntimeError, MemoryError) as error:
        require(go_on, one_line(error))
        tqdm.write(f"error: {'' if str(scan) in str(error) else f'{scan}: '}{one_line(error)}", sys.stderr)
        return False
    tqdm.write(f"{image}: {' × '.join(map(str, [*record['stack'].values(), *record['shape']]))}")
    return True


def _plan(source: Path, output: Path, suffix: str | None) -> list[tuple[Path, Path]]:
    """Each scan with its image. A folder is mirrored, and names that would clash keep their own suffix."""
    from tfpnp.mri.io.formats import SCAN_SUFFIXES

    if not (source.is_dir() or output.is_dir()):
        require(not suffix or output.name.endswith(f".{suffix}"), f"--format {suffix} does not match {output}")
        return [(source, output)]
    require(not output.is_file(), f"{output} must be a folder, since {source} is one")
    require(
        not (source.is_dir() and output.exists() and output.samefile(source)), "the output folder is the input folder"
    )
    scans = find_files(source, SCAN_SUFFIXES)
    if source.is_dir() and source.resolve() in output.resolve().parents:
        scans = [scan for scan in scans if output.resolve() not in scan.resolve().parents]
    names = [scan.relative_to(source) if source.is_dir() else Path(scan.name) for scan in scans]
    uses = Counter(name.with_suffix("") for name in names)
    stems = [name if uses[name.with_suffix("")] > 1 else name.with_suffix("") for name in names]
    images = [output / f"{stem}.{suffix or FORMATS[0]}" for stem in stems]
    clashes = {image.resolve() for image in images} & {scan.resolve() for scan in scans}
    require(
        not clashes and len(set(images)) == len(images), f"some images in {output} would replace scans or each other"
    )
    return list(zip(scans, images, strict=True))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfpnp-reconstruct", description="Reconstruct raw Cartesian MRI scans, with no settings needed."
    )
    add = parser.add_argument
    add("input", type=Path, help="a fastMRI, ISMRMRD, BART, MATLAB or NumPy file, or a folder of them")
    add("-o", "--output", type=Path, required=True, help=f"a file ending in .{', .'.join(FORMATS)}; or a folder")
    add("--format", choices=FORMATS, help=f"of the images written into a folder (default: {FORMATS[0]})")
    add("--overwrite", action="store_true", help="replace images that exist")
    add("--variable", help="the array to read, in a file with several")
    add("--axes", help="the names of the array's axes, such as x,y,slice,coil")
    add("--mask", type=Path, help="a file with the sampling mask (default: the samples that are not zero)")
    add("--maps", type=Path, help="a file with coil maps (default: ESPIRiT)")
    add("--noise-std", type=float, help="of each of the real and imaginary parts (default: noise scans, or estimated)")
    add("--real", action="store_true", help="the image is real and not negative")
    add("--solver", default="admm", help="default: admm")
    add("--denoiser", help="a name, file or run folder (default: the policy's)")
    add("--policy", help="a file or run folder (default: the solver's shipped policy)")
    add("--device", help="cpu, cuda, cuda:1, … (default: cuda where there is one)")
    return parser
