"""Time and peak memory of tfpnp-reconstruct on a short and a long volume of 16 × 640 × 320 slices, 4-fold lines.

python benchmarks/volume_scaling.py [--slices 16 160]

The longer volume needs 4.2 GB in the temporary folder. Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch

from tfpnp import ASSETS
from tfpnp.data.files import load_items
from tfpnp.physics import masks
from tfpnp.physics.fourier import fft
from tfpnp.physics.simulation import coil_maps, complex_noise, smooth_phase

HEADER = "<h><encoding><reconSpace><matrixSize><x>320</x><y>320</y></matrixSize></reconSpace></encoding></h>"


def write_volume(path: Path, slices: int) -> None:
    """Every volume cycles through the same four slices, so the work for each slice is the same."""
    rng, shape = np.random.default_rng(0), (320, 320)
    maps, mask = coil_maps(shape, 16, rng), masks.lines(shape, 4, rng)[0]
    with h5py.File(path, "w") as file:
        file["ismrmrd_header"], file["mask"] = HEADER, mask
        kspace = file.create_dataset("kspace", (slices, 16, 640, 320), np.complex64)
        for first, item in enumerate(load_items(ASSETS / "images/validation", 320)[2:6]):
            images = torch.nn.functional.pad(item.image * smooth_phase(shape, rng) * maps, (0, 0, 160, 160))
            samples = (fft(images) + 0.01 * complex_noise(images.shape, rng)).numpy() * mask
            for index in range(first, slices, 4):
                kspace[index] = samples


def measure(scan: Path) -> tuple[float, float]:
    # The kernel's own high-water mark: getrusage would carry over this parent's.
    program = "from tfpnp.commands.reconstruct import main; main(); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", program, scan, "-o", scan.with_suffix(".nii.gz")]
    began = time.perf_counter()
    status = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - began, int(status.split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, nargs=2, default=[16, 160])
    counts, results = parser.parse_args().slices, []
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            write_volume(Path(folder, "scan.h5"), count)
            results.append(measure(Path(folder, "scan.h5")))
        print(f"{count} slices: {results[-1][0]:.1f} s, {results[-1][1]:.0f} MiB", flush=True)
    seconds, memory = np.divide(results[1], results[0])
    print(f"{counts[1] / counts[0]:g} times the slices: {seconds:.2f} times the time, {memory:.2f} times the memory")


if __name__ == "__main__":
    main()
