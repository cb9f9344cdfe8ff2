"""The peak memory of tfpnp-reconstruct for radial scans of few and of many slices, in BART's format.

python benchmarks/noncartesian_memory.py [SLICES...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SIDE, SPOKES = 256, 48
COMMAND = "from tfpnp.commands.reconstruct import main; main()"


def write(path: Path, array: np.ndarray) -> None:
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    path.with_suffix(".cfl").write_bytes(array.astype(np.complex64).tobytes("F"))


angles = np.pi * np.arange(SPOKES) / SPOKES
trajectory = np.stack([np.cos(angles), np.sin(angles), 0 * angles])[:, None] * np.arange(-SIDE, SIDE)[:, None] / 2
square = SIDE / 4 * np.sinc(trajectory / 2).prod(0)
for slices in map(int, sys.argv[1:] or (4, 32)):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "traj"), trajectory)
        write(Path(folder, "kspace"), np.repeat(square.reshape(1, *square.shape, *[1] * 11), slices, 13))
        arguments = ["kspace.cfl", "--trajectory", "traj.cfl", "-o", "image.nii", "--solver", "zero_filled"]
        process = subprocess.Popen([sys.executable, "-c", COMMAND, *arguments], cwd=folder)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        print(f"{slices} slices: {usage.ru_maxrss / 1024:.0f} MB")
