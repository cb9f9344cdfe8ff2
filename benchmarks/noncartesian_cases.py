"""The radial and spiral cases, their scores, and BART's best on each. See docs/noncartesian.md."""

import hashlib
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from protocol import Protocol
from scipy import ndimage

from tfpnp.hardware import cache_folder
from tfpnp.mri.io import cfl
from tfpnp.mri.noncartesian.delays import delayed, estimate_delays
from tfpnp.mri.noncartesian.shots import Shots as Scan
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.transforms.algebra import conjugate_gradients
from tfpnp.transforms.fourier import central
from tfpnp.transforms.nufft import Nufft

SPOKES = {
    "abdomen_4coil": 32,
    "brain_filtered_4coil": 48,
    "brain_t2_4coil": 64,
    "phantom_4coil": 48,
    "brain_t1_8coil": 40,
    "brain_t2_8coil": 56,
}
GOLDEN_ANGLE = np.pi * (np.sqrt(5) - 1) / 2
FIRST_WEIGHT = 0.002
FLAT = 0.03  # dB.
CLOSE = 0.3  # dB.
FEW_SHOTS = 25
CALIBRATION_RADIUS = 24  # Cycles per field of view.


@dataclass(frozen=True)
class Shots:
    kspace: np.ndarray
    trajectory: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def read(cls, path: Path) -> "Shots":
        """A series gives its middle frame. Gradient delays are corrected here, so that both methods gain by it."""
        stored = np.load(path)
        kspace, trajectory, shape = stored["kspace"], stored["trajectory"], tuple(stored["shape"].tolist())
        if kspace.ndim == 4:
            kspace, trajectory = kspace[len(kspace) // 2], trajectory[len(kspace) // 2]
        scan = Scan(
            torch.from_numpy(kspace / np.abs(kspace).max()), torch.from_numpy(trajectory / shape).float(), shape
        )
        if (delays := estimate_delays(scan)) is not None:
            trajectory = delayed(scan, delays).frequencies.numpy() * np.float32(shape)
        return cls(kspace, trajectory, shape)

    def take(self, shots) -> "Shots":
        return Shots(self.kspace[..., shots, :], self.trajectory[..., shots, :, :], self.shape)

    def on(self, grid: tuple[int, ...]) -> "Shots":
        """The same scan, for an image with the same pixels and a wider field of view."""
        zoom = np.divide(grid, self.shape).astype(np.float32)
        return Shots(self.kspace / np.sqrt(zoom.prod()), self.trajectory * zoom, grid)

    @cached_property
    def operator(self) -> NonCartesianOperator:
        return NonCartesianOperator.along(torch.from_numpy(self.trajectory / self.shape).float()[None], self.shape)

    def of_images(self, coil_images: np.ndarray) -> np.ndarray:
        transform = Nufft(self.operator.frequencies, self.shape)
        return transform.forward(torch.from_numpy(coil_images.astype(np.complex64))[None])[0].numpy()


@dataclass(frozen=True)
class WithReference:
    """Scored by PSNR inside the object. grid: what BART is given, where the object passes the view."""

    shots: Shots
    reference: np.ndarray
    grid: tuple[int, ...] | None = None

    def score(self, image: np.ndarray, maps: np.ndarray | None = None, *, rescale: bool = False) -> float:
        blurred = ndimage.gaussian_filter(self.reference, 2)
        inside = ndimage.binary_fill_holes(blurred > 0.08 * blurred.max())
        found, wanted = np.abs(cropped(image, self.shots.shape))[inside].astype(float), self.reference[inside]
        if rescale:
            found *= found @ wanted / (found @ found)
        return float(-10 * np.log10(np.mean((found - wanted) ** 2) / self.reference.max() ** 2))


@dataclass(frozen=True)
class WithHeldOut:
    """Scored by the held-out shots' energy over that of their error, in dB."""

    shots: Shots
    held_out: Shots
    grid = None

    def score(self, image: np.ndarray, maps: np.ndarray, *, rescale: bool = False) -> float:
        found, wanted = self.held_out.of_images(maps * image), self.held_out.kspace
        if rescale:
            found = found * (np.vdot(found, wanted) / np.vdot(found, found))
        return float(20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(found - wanted)))


def cases_with_reference(data: Path) -> Iterator[tuple[str, WithReference]]:
    abdomen, phantom = (
        Shots.read(data / "noncartesian" / f"{name}.npz") for name in ("radial_abdomen_1coil", "spiral_phantom_8coil")
    )
    for name, full, grid, chosen in (
        ("radial_abdomen_1coil", abdomen, abdomen.shape, lambda fold: slice(600 // fold)),
        ("spiral_phantom_8coil", phantom, (288, 360), lambda fold: slice(None, None, fold)),
    ):
        reference = cropped(least_squares(full.on(grid)), full.shape)
        for fold in (3, 6, 10) if full is abdomen else (3, 10):
            yield f"{name} ×{fold}", WithReference(full.take(chosen(fold)), reference, grid)
    for name, spokes in SPOKES.items():
        (path,) = (path for path in data.glob(f"*/{name}.*") if path.suffix != ".hdr")
        scan = Protocol(np.load(path)) if path.suffix == ".npy" else Protocol.read(path)
        yield f"{name}, {spokes} spokes", WithReference(spokes_of(scan.kspace, spokes), scan.reference)


def cases_with_held_out(data: Path) -> Iterator[tuple[str, WithHeldOut]]:
    """Every fifth shot is held out."""
    for name in ("radial_heart_12coil", "radial_phantom_16coil", "radial_perfusion_3coil"):
        shots = Shots.read(data / "noncartesian" / f"{name}.npz")
        held_out = np.arange(len(shots.trajectory)) % 5 == 2
        yield name, WithHeldOut(shots.take(~held_out), shots.take(held_out))


def spokes_of(kspace: np.ndarray, count: int) -> Shots:
    """Golden-angle spokes with a twofold oversampled readout, from a Cartesian scan's coil images with their noise."""
    shape = kspace.shape[1:]
    angles, along = GOLDEN_ANGLE * np.arange(count), np.arange(-max(shape), max(shape)) / (2 * max(shape))
    trajectory = along[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)[:, None] * shape
    images = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (1, 2)), norm="ortho"), (1, 2))
    shots = Shots(kspace, trajectory.astype(np.float32), shape)
    return replace(shots, kspace=shots.of_images(images))


def cropped(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return image[tuple(map(central, image.shape, shape))]


def least_squares(shots: Shots) -> np.ndarray:
    """The root-sum-of-squares of each coil's image after 20 steps of conjugate gradients."""
    path = _saved(shots, "reference.npy")
    if not path.exists():
        operator = shots.operator
        gridded = operator.adjoint(operator.weigh(torch.from_numpy(shots.kspace / np.abs(shots.kspace).max())))
        images = conjugate_gradients(operator.normal, gridded, 20)[0].numpy()
        np.save(path, np.linalg.norm(images, axis=0) * np.abs(shots.kspace).max())
    return np.load(path)


def _saved(shots: Shots, name: str) -> Path:
    """Rounding errors and small changes of the delays leave the name as it is."""
    ends = shots.trajectory[:, -1].round().astype(int).tobytes()
    key = hashlib.sha256(ends + f"{shots.kspace.shape} {np.abs(shots.kspace).max():.3g}".encode()).hexdigest()[:16]
    folder = cache_folder() / "bart" / key
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def _write(path: Path, array: np.ndarray) -> None:
    path.with_suffix(".hdr").write_text(cfl.header_text(dict(zip(cfl.AXES, array.shape, strict=False))))
    path.with_suffix(".cfl").write_bytes(array.astype(np.complex64).tobytes("F"))


class Bart:
    """BART's reconstructions of one scan. Each is kept on disk, with the CPU seconds that it took."""

    def __init__(self, shots: Shots) -> None:
        self.shots = shots
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        self.trajectory = np.concatenate([shots.trajectory, 0 * shots.trajectory[..., :1]], 2).T
        self.kspace = shots.kspace.T[None] / np.abs(shots.kspace).max()
        _write(self.folder / "traj", self.trajectory)
        _write(self.folder / "kspace", self.kspace)

    def maps(self, method: str) -> tuple[np.ndarray, float]:
        """(height, width, 1, coils), from the centre of k-space by `ecalib` or by `nlinv`; ones for one coil."""
        if len(self.shots.kspace) == 1:
            return np.ones((*self.shots.shape, 1, 1)), 0.0
        return self._remembered(f"maps-{method}", lambda: self._calibrate(method))

    def pics(self, method: str, power: float, weight: float) -> tuple[np.ndarray, float]:
        """The image, and the seconds for maps and 100 iterations. The density weights are raised to `power`."""
        maps, seconds = self.maps(method)

        def run() -> np.ndarray:
            factors = self.shots.operator.density[0].numpy().T ** (power / 2)
            _write(self.folder / "maps", maps)
            _write(self.folder / "factors", factors.transpose(2, 0, 1))
            weighted = ["-p", "factors"] if power else []
            self._run("pics", "-S", "-e", "-l1", "-i100", f"-r{weight}", *weighted, "-t", "traj", "kspace", "maps", "x")
            return self._read("x")[:, :, 0, 0]

        image, solving = self._remembered(f"pics-{method}-{power}-{weight:.3e}", run)
        return image, seconds + solving

    def _calibrate(self, method: str) -> np.ndarray:
        height, width = map(str, self.shots.shape)
        near = np.abs(self.trajectory).max((0, 2)) <= CALIBRATION_RADIUS
        _write(self.folder / "low_traj", self.trajectory[:, near])
        _write(self.folder / "low_kspace", self.kspace[:, near])
        if method == "nlinv":
            self._run("nlinv", "-i11", "-N", "-t", "low_traj", "low_kspace", "x", "sensitivities")
            rows, columns = map(str, self._read("x").shape[:2])  # The sensitivities have twice the field of view.
            self._run("resize", "-c", "0", rows, "1", columns, "sensitivities", "cropped")
            self._run("fmac", "x", "cropped", "coils")
        else:
            side = 2 * CALIBRATION_RADIUS
            self._run("nufft", "-i", "-t", f"-d{side}:{side}:1", "low_traj", "low_kspace", "coils")
        self._run("fft", "-u", "3", "coils", "centre")
        self._run("resize", "-c", "0", height, "1", width, "centre", "padded")
        self._run("ecalib", "-m1", "padded", "maps")
        return self._read("maps")

    def _remembered(self, name: str, compute) -> tuple[np.ndarray, float]:
        path = _saved(self.shots, f"{name}.npz")
        if not path.exists():
            began = _children_seconds()
            np.savez(path, array=compute(), seconds=_children_seconds() - began)
        stored = np.load(path)
        return stored["array"], float(stored["seconds"])

    def _read(self, name: str) -> np.ndarray:
        array = cfl.cfl_array(self.folder / f"{name}.cfl").whole()
        return array.reshape(array.shape[:4])

    def _run(self, *arguments: str) -> str:
        return subprocess.run(["bart", *arguments], cwd=self.folder, check=True, capture_output=True, text=True).stdout


@dataclass(frozen=True)
class Tuned:
    image: np.ndarray
    score: float
    seconds: float
    settings: str


def best_weight(score, weight: float) -> float:
    """Walk a doubling grid for as long as a step gains more than FLAT."""
    for factor in (2, 0.5):
        start = weight
        while score(factor * weight) > score(weight) + FLAT:
            weight *= factor
        if weight != start:
            return max(weight, factor * weight, key=score)
    return max(weight, 2 * weight, weight / 2, key=score)


def tuned_bart(case: WithReference | WithHeldOut) -> Tuned:
    """Its weight is tuned on the score itself, with density weights, and its scale is fitted too.

    Few shots get maps by `nlinv`. For those plain `ecalib`, and for all no density weights, are each tried once, and
    are tuned too if they come close.
    """
    bart = Bart(case.shots.on(case.grid or case.shots.shape))

    @cache
    def score(method: str, power: float, weight: float) -> float:
        maps = bart.maps(method)[0][:, :, 0].transpose(2, 0, 1)
        return case.score(bart.pics(method, power, weight)[0], maps, rescale=True)

    def tuned(method: str, power: float, start: float) -> tuple[str, float, float]:
        return method, power, best_weight(lambda weight: score(method, power, weight), start)

    def or_else(best: tuple[str, float, float], other: tuple[str, float, float]) -> tuple[str, float, float]:
        return max(best, tuned(*other), key=lambda one: score(*one)) if score(*other) > score(*best) - CLOSE else best

    first = FIRST_WEIGHT * (4 if len(case.shots.kspace) > 8 or len(case.shots.trajectory) <= FEW_SHOTS else 1)
    if len(case.shots.kspace) > 1 and len(case.shots.trajectory) <= FEW_SHOTS:
        best = tuned("nlinv", 1, first)
        best = or_else(best, ("ecalib", 1, best[2]))
    else:
        best = tuned("ecalib", 1, first)
    method, power, weight = best = or_else(best, (best[0], 0, best[2] / 4))
    image, seconds = bart.pics(*best)
    return Tuned(image, score(*best), seconds, f"{method}, {'weighted' if power else 'unweighted'}, {weight:g}")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
