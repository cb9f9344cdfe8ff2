"""The comparison with BART on a fully sampled scan, which several benchmarks share. See docs/results.md."""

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

from tfpnp.hardware import cache_folder
from tfpnp.mri import masks
from tfpnp.mri.io import cfl
from tfpnp.mri.io.formats import open_scan
from tfpnp.transforms.fourier import ifft


def root_sum_of_squares(kspace: np.ndarray) -> np.ndarray:
    return np.linalg.norm(ifft(torch.from_numpy(kspace)).numpy(), axis=0)


def best_weight(score, start: float) -> float:
    """Walk a doubling grid until neither neighbour scores higher."""
    score = cache(score)
    while (best := max((start, start / 2, start * 2), key=score)) != start:
        start = best
    return start


class Protocol:
    """One slice's undersampled cases, and their score: PSNR inside the object against the root-sum-of-squares."""

    def __init__(self, kspace: np.ndarray) -> None:
        self.kspace = kspace.astype(np.complex64)
        self.reference = root_sum_of_squares(self.kspace)
        blurred = ndimage.gaussian_filter(self.reference, 2)
        self.object = ndimage.binary_fill_holes(blurred > 0.08 * blurred.max())

    @classmethod
    def read(cls, path: Path) -> "Protocol":
        return cls(open_scan(path).read(0).kspace)

    def undersampled(self, name: str, acceleration: int) -> np.ndarray:
        return self.kspace * masks.MASKS[name](self.reference.shape, acceleration, np.random.default_rng(0), centre=21)

    def psnr(self, image: np.ndarray) -> float:
        error = (np.abs(image) - self.reference)[self.object] / self.reference.max()
        return float(-10 * np.log10(np.mean(error**2)))

    def zero_filled(self, kspace: np.ndarray) -> float:
        return self.psnr(root_sum_of_squares(kspace))

    def tuned_bart(self, kspace: np.ndarray, sets: int = 1) -> tuple[float, float]:
        """The best weight for 100 iterations, and its PSNR. Both are cached."""
        key = hashlib.sha256(kspace.tobytes() + self.reference.tobytes()).hexdigest()[:24]
        saved = cache_folder() / "bart" / f"{key}-{sets}.json"
        if not saved.exists():
            bart = Bart(kspace, sets)
            psnr = cache(lambda weight: self.psnr(bart.pics(weight)[0]))
            weight = best_weight(psnr, 0.002)
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(json.dumps([weight, psnr(weight)]))
        return tuple(json.loads(saved.read_text()))


class Bart:
    """BART's maps of one (coils, height, width) slice, and its ℓ1-wavelet reconstructions with them.

    One coil gets a map of ones.
    """

    def __init__(self, kspace: np.ndarray, sets: int = 1) -> None:
        self.sets = sets
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        sizes = dict(zip(("coil", "y", "z"), kspace.shape, strict=True))
        (self.folder / "kspace.hdr").write_text(cfl.header_text(sizes))
        (self.folder / "kspace.cfl").write_bytes(kspace.astype(np.complex64).transpose(1, 2, 0).tobytes("F"))
        if len(kspace) == 1:
            self.calibration_seconds = self._run("ones", "3", "1", *map(str, kspace.shape[1:]), "maps")
        else:
            self.calibration_seconds = self._run("ecalib", f"-m{sets}", "kspace", "maps")

    def pics(self, weight: float, iterations: int = 100) -> tuple[np.ndarray, float]:
        """The image, or the root-sum-of-squares over several sets, and the seconds from k-space to it."""
        seconds = self._run("pics", "-S", "-e", "-l1", f"-i{iterations}", f"-r{weight}", "kspace", "maps", "image")
        if self.sets > 1:
            self._run("rss", "16", "image", "combined")
        image = cfl.cfl_array(self.folder / ("combined.cfl" if self.sets > 1 else "image.cfl"))
        return np.array(image.whole().squeeze()), self.calibration_seconds + seconds

    def _run(self, *arguments: str) -> float:
        began = time.perf_counter()
        subprocess.run(["bart", *arguments], cwd=self.folder, check=True, capture_output=True)
        return time.perf_counter() - began


def timed(function, repeats: int = 3):
    """The function's result, and the least seconds of some runs after a first that loads and warms what it needs.

    With no repeats, the first is timed.
    """
    seconds = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        result = function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return result, min(seconds[1:] or seconds)


def table(*headings: str) -> None:
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
