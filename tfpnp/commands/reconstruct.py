"""tfpnp-reconstruct: reconstruct a raw scan, or a folder of them. The libraries load after the arguments are read."""

import argparse
import errno
import os
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from tfpnp.commands.failure import clean_exit, one_line
from tfpnp.errors import InputError, require

if TYPE_CHECKING:
    from tfpnp.mri.io.plan import Plan
    from tfpnp.mri.volumes import FileReconstructor

FORMATS = ("nii.gz", "nii", "dcm", "h5", "cfl", "npy", "png")


def main() -> None:
    arguments = vars(_parser().parse_args())
    source, output, suffix = (arguments.pop(name) for name in ("input", "output", "format"))
    with clean_exit(), warnings.catch_warnings():
        from tfpnp import ranks
        from tfpnp.mri.volumes import FileOptions, FileReconstructor

        arguments["shape"] = _shape(arguments["shape"])
        options = FileOptions(**arguments)
        with ranks.joined():
            # No rank writes until all have looked.
            plan = ranks.gather(_plan(source, output, suffix, options.extras, options.trajectory))[0]
            reconstruct, own = FileReconstructor(options), Counter[str]()
            for scan, image in tqdm(
                ranks.own(plan.jobs), unit="file", disable=len(plan.jobs) == 1 or not ranks.is_first()
            ):
                own[_attempt(reconstruct, scan, image, source.is_dir(), own["no room"] > 0)] += 1
            outcomes = sum(ranks.gather(own), Counter[str]())
            if ranks.is_first():
                for line in plan.skipped_in_words():
                    print(line, file=sys.stderr)
                if outcomes["done"]:
                    print(
                        f"skipped {outcomes['done']} of {len(plan.jobs)} scans, done already (--overwrite redoes them)"
                    )
        failures = outcomes["failed"] + outcomes["no room"]
        require(not failures, f"{failures} of {len(plan.jobs)} files failed; the others were written to {output}")


def _attempt(reconstruct: "FileReconstructor", scan: Path, image: Path, in_folder: bool, was_full: bool) -> str:
    """How it went. A failure is printed if the other files of a folder are to go on, and raised if not."""
    warnings.simplefilter("default", RuntimeWarning)
    warnings.showwarning = lambda message, *_: tqdm.write(f"warning: {scan}: {message}", sys.stderr)
    try:
        summary = reconstruct(scan, image, resume=in_folder)
    except (InputError, OSError, RuntimeError, MemoryError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        message = f"cannot write {image}: {one_line(error)}" if isinstance(error, OSError) else one_line(error)
        require(in_folder, message)
        if not (is_full and was_full):
            tqdm.write(f"error: {'' if str(scan) in message else f'{scan}: '}{message}", sys.stderr)
        return "no room" if is_full else "failed"
    if summary is None:
        return "done"
    tqdm.write(summary)
    return "written"


def _plan(source: Path, output: str, suffix: str | None, extras: list[str], trajectory: Path | None) -> "Plan":
    """The output is a folder if the input is, if it is one or ends in a slash, or if only --format names a format."""
    from tfpnp.mri.io.plan import Plan, plan_folder

    names_format = output.lower().endswith(tuple(f".{name}" for name in FORMATS))
    if source.is_dir() or Path(output).is_dir() or output.endswith(("/", os.sep)) or (suffix and not names_format):
        return plan_folder(source, Path(output), suffix or FORMATS[0], extras, trajectory)
    require(not suffix or output.lower().endswith(f".{suffix}"), f"--format {suffix} does not match {output}")
    return Plan([(source, Path(output))])


def _shape(words: list[str] | None) -> list[int] | None:
    """From `256 192`, `256,192` or `256x192`. One side stands for a square."""
    if words is None:
        return None
    sides = re.split(r"[,x×\s]+", " ".join(words))
    sound = len(sides) <= 2 and all(side.isdecimal() for side in sides)
    require(sound, f"--shape must be the image's height and width, but is {' '.join(words)}")
    return [int(sides[0]), int(sides[-1])]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfpnp-reconstruct",
        description="Reconstruct raw MRI scans, Cartesian, radial or spiral, with no settings needed.",
    )
    add = parser.add_argument
    add("input", type=Path, help="a Siemens twix, ISMRMRD, fastMRI, BART, MATLAB or NumPy file, or a folder of them")
    add("-o", "--output", required=True, help=f"a file ending in .{', .'.join(FORMATS)}; or a folder/")
    add("--format", choices=FORMATS, help=f"of the images written into a folder (default: {FORMATS[0]})")
    add("--overwrite", action="store_true", help="replace images that exist")
    add("--save-phase", action="store_true", help="also write the phase in radians, as NAME_phase")
    add("--save-maps", action="store_true", help="also write the coil maps, as NAME_maps.npy or NAME_maps.cfl")
    add("--save-error-map", action="store_true", help="also write the likely error, as NAME_error (4 more solves)")
    add("--patient-details", action="store_true", help="copy the patient's name, ID, birth date and sex into DICOM")
    add("--variable", help="the array, ISMRMRD group or twix measurement to read, in a file with several")
    add("--axes", help="the names of the array's axes, such as x,y,slice,coil")
    add("--trajectory", type=Path, help="a file with the trajectory, such as BART's traj (default: the scan's own)")
    add("--shape", nargs="+", metavar="SIDE", help="with a trajectory, the image's height and width")
    add("--trajectory-units", help="cycles_per_fov, cycles_per_pixel or radians_per_pixel (default: by its extent)")
    add("--keep-delays", dest="correct_delays", action="store_false", help="do not correct a radial scan's delays")
    add("--mask", type=Path, help="a file with the sampling mask (default: the samples that are not zero)")
    add("--maps", type=Path, help="a file with coil maps (default: ESPIRiT)")
    add("--noise-std", type=float, help="of each of the real and imaginary parts (default: noise scans, or estimated)")
    add("--real", action="store_true", help="the image is real and not negative")
    add("--adapt", action="store_true", help="first fine-tune the denoiser on each scan (about 35 more solves)")
    add("--solver", default="admm", help="default: admm")
    add("--denoiser", help="a name, file or run folder (default: the policy's)")
    add("--policy", help="a file or run folder (default: the solver's shipped policy)")
    add("--device", help="cpu, cuda, cuda:1, … (default: cuda where there is one)")
    return parser
