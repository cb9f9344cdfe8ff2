"""Compare default reconstructions of fully sampled scans with BART's, its weight tuned for each case.

    python benchmarks/measured_scans.py SCAN... [--solver NAME] [--policy FILE]

Needs `bart` on the PATH. docs/results.md describes the protocol.
"""

import argparse
import hashlib
import json
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import tfpnp
from tfpnp.hardware import cache_folder
from tfpnp.io import cfl
from tfpnp.io.formats import open_scan
from tfpnp.physics import masks
from tfpnp.physics.fourier import ifft

CASES = [("points", 4), ("points", 8), ("lines", 4), ("equispaced", 4)]


def root_sum_of_squares(kspace: np.ndarray) -> np.ndarray:
    return np.linalg.norm(ifft(torch.from_numpy(kspace)).numpy(), axis=0)


class Protocol:
    """One scan's undersampled cases, and their score: PSNR inside the object against the root-sum-of-squares."""

    def __init__(self, path: Path) -> None:
        self.kspace = open_scan(path).read(0).kspace.astype(np.complex64)
        self.reference = root_sum_of_squares(self.kspace)
        blurred = ndimage.gaussian_filter(self.reference, 2)
        self.object = ndimage.binary_fill_holes(blurred > 0.08 * blurred.max())

    def undersampled(self, name: str, acceleration: int) -> np.ndarray:
        return self.kspace * masks.MASKS[name](self.reference.shape, acceleration, np.random.default_rng(0), centre=21)

    def psnr(self, image: np.ndarray) -> float:
        error = (np.abs(image) - self.reference)[self.object] / self.reference.max()
        return float(-10 * np.log10(np.mean(error**2)))

    def zero_filled(self, kspace: np.ndarray) -> float:
        return self.psnr(root_sum_of_squares(kspace))

    def bart(self, kspace: np.ndarray) -> tuple[float, float, float]:
        """The tuned weight, its PSNR, and the seconds of one `ecalib` and one `pics`. The weight is cached."""
        saved = cache_folder() / "bart" / f"{hashlib.sha256(kspace.tobytes()).hexdigest()[:24]}.json"
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            sizes = dict(zip(("coil", "y", "z"), kspace.shape, strict=True))
            (folder / "kspace.hdr").write_text(cfl.header_text(sizes))
            (folder / "kspace.cfl").write_bytes(kspace.transpose(1, 2, 0).tobytes("F"))

            def run(*arguments: str) -> float:
                began = time.perf_counter()
                subprocess.run(["bart", *arguments], cwd=folder, check=True, capture_output=True)
                return time.perf_counter() - began

            @cache
            def pics(weight: float) -> tuple[float, float]:
                seconds = run("pics", "-S", "-e", "-l1", "-i100", f"-r{weight}", "kspace", "maps", "image")
                return self.psnr(cfl.cfl_array(folder / "image.cfl").whole().squeeze()), seconds

            calibration = run("ecalib", "-m1", "kspace", "maps")
            if not saved.exists():
                weight = 0.002
                while (best := max((weight, weight / 2, weight * 2), key=pics)) != weight:
                    weight = best
                saved.parent.mkdir(parents=True, exist_ok=True)
                saved.write_text(json.dumps({"weight": weight}))
            weight = json.loads(saved.read_text())["weight"]
            return weight, pics(weight)[0], calibration + pics(weight)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--solver", default="admm")
    parser.add_argument("--policy")
    arguments = parser.parse_args()
    print("| Scan | Mask | Zero-filled | BART (weight) | TFPnP | Gain | Iterations | Speed over BART |\n|" + "---|" * 8)
    gains = []
    for path in arguments.scans:
        protocol = Protocol(path)
        tfpnp.reconstruct(protocol.kspace, solver=arguments.solver, policy=arguments.policy)  # Loads the weights.
        for name, acceleration in CASES:
            kspace = protocol.undersampled(name, acceleration)
            weight, theirs, their_seconds = protocol.bart(kspace)
            began = time.perf_counter()
            result = tfpnp.reconstruct(kspace, solver=arguments.solver, policy=arguments.policy)
            speed, ours = their_seconds / (time.perf_counter() - began), protocol.psnr(result.image)
            gains.append(ours - theirs)
            print(
                f"| {path.stem} | {name} ×{acceleration} | {protocol.zero_filled(kspace):.2f} | {theirs:.2f} "
                f"({weight:g}) | {ours:.2f} | {gains[-1]:+.2f} | {result.iterations} | {speed:.1f}× |"
            )
    print(f"\nMean gain {np.mean(gains):+.2f} dB, least {min(gains):+.2f} dB.")


if __name__ == "__main__":
    main()
