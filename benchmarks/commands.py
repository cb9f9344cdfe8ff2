"""Whole commands with their start-up, and the same work through Python, on small and large inputs. Linux only.

python benchmarks/commands.py [--slices 40]

Volumes have 4-fold lines. BART, if it is installed, runs `ecalib` and 100 iterations of `pics` on the first slice.
The largest volume needs 60 MB a slice in the temporary folder.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import torch
from protocol import Bart, row, table, timed
from simulated import Simulated, embedded_images

import tfpnp
from tfpnp.mri import masks
from tfpnp.mri.io.formats import open_scan
from tfpnp.mri.io.outputs import write_volume
from tfpnp.mri.io.volume import Volume
from tfpnp.mri.io.writers import FORMATS
from tfpnp.transforms.fourier import resize_centre

HEADER = "<h><encoding><reconSpace><matrixSize><x>{}</x><y>{}</y></matrixSize></reconSpace></encoding></h>"


def distinct_slices(coils: int, height: int, width: int) -> list[np.ndarray]:
    """Every volume cycles through the same four slices. One much taller than wide has an oversampled readout."""
    rng = np.random.default_rng(0)
    mask, images = masks.lines((height, width), 4, rng, centre=min(24, width // 6)), embedded_images(min(width, 320))
    scans = (Simulated.of(resize_centre(image, (height, width)), mask, coils, 0.01, rng) for image in images)
    return [scan.kspace.numpy() for scan in scans]


def run(command: str, *arguments: object) -> tuple[float, float]:
    """Seconds, and the kernel's own high-water mark in MiB: getrusage would carry over this parent's."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    program = [sys.executable, "-c", f"{report}; from tfpnp.commands.{command} import main; main()"]
    began = time.perf_counter()
    status = subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - began, int(status.split("VmHWM:")[1].split()[0]) / 1024


def volume(count: int, coils: int, height: int, width: int) -> None:
    slices = distinct_slices(coils, height, width)
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(Path(folder, "scan.h5"), "w") as file:
            file["ismrmrd_header"] = HEADER.format(min(height, 320), min(width, 320))
            kspace = file.create_dataset("kspace", (count, coils, height, width), np.complex64)
            for index in range(count):
                kspace[index] = slices[index % len(slices)]
        seconds, memory = run("reconstruct", Path(folder, "scan.h5"), "-o", Path(folder, "image.nii.gz"))
    stack = torch.from_numpy(np.stack(slices[:count]))
    small = coils * height * width <= 2**19
    python = timed(lambda: tfpnp.reconstruct(stack), 3 if small else 1)[1] / len(stack)
    cells = [f"{seconds:.1f}", f"{memory:.0f}", f"{python:.3f}"]
    if shutil.which("bart"):
        theirs = min(Bart(slices[0]).pics(0.004)[1] for _ in range(2 if small else 1))
        cells += f"{theirs:.2f}", f"{theirs / python:.1f}", f"{theirs * count / seconds:.1f}"
    row(f"{count} × {coils} × {height} × {width}", *cells)


def formats(count: int) -> None:
    """What reading and writing cost, beside the reconstruction of the same slices."""
    slices = distinct_slices(8, 256, 256)
    solving = timed(lambda: tfpnp.reconstruct(np.stack(slices)), 1)[1] / len(slices)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "scan.npy")
        np.save(source, np.stack([slices[index % len(slices)] for index in range(count)]))
        scan = open_scan(source)
        image = tfpnp.reconstruct(slices[0]).image
        record = {"version": "0", "fingerprint": "", "slices": []}
        jobs = {"read .npy": lambda: list(map(open_scan(source).read, range(count)))}
        for suffix in FORMATS:
            volume = Volume(scan, scan.stack, lambda index: image, record)
            jobs[f"write {suffix}"] = partial(write_volume, Path(folder, f"image{suffix}"), volume, overwrite=True)
        for name, job in jobs.items():
            row(name, f"{100 * timed(job, 2)[1] / count / solving:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=40)
    slices = parser.parse_args().slices
    table("`--help` of", "Seconds")
    for command in ("reconstruct", "train", "train_denoiser", "evaluate"):
        row(command, f"{min(run(command, '--help')[0] for _ in range(3)):.2f}")
    print()
    table("8 × 256 × 256", "% of a slice's reconstruction")
    formats(slices)
    print()
    table("Volume", "Command: seconds", "MiB", "A slice: Python", "BART", "Speed over BART: Python", "Command")
    for side, coils in product((64, 128, 256, 512), (1, 8)):
        volume(1, coils, side, side)
    volume(12, 8, 256, 256)
    volume(slices, 32, 640, 368)


if __name__ == "__main__":
    main()
