"""Measured scans as problems with a trajectory, read from disk when they are needed."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.augmentation import random_window
from tfpnp.data.conditions import Conditions
from tfpnp.data.examples import Examples
from tfpnp.data.items import Item
from tfpnp.data.settings import DataSettings
from tfpnp.errors import reading, require
from tfpnp.mri.calibration.checks import Slice
from tfpnp.mri.framing import Framing
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.noncartesian.calibration import Calibration
from tfpnp.mri.noncartesian.patterns import FEWEST_SHOTS
from tfpnp.mri.noncartesian.recipe import draw_trajectory
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.mri.noncartesian.stack import ShotStack
from tfpnp.mri.raw import RawItem, ScanVolume
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.physics.random import complex_noise, noise_for_snr
from tfpnp.transforms.algebra import conjugate_gradients, root_sum_of_squares
from tfpnp.transforms.fourier import ifft
from tfpnp.transforms.nufft import Nufft

CPU = torch.device("cpu")
FULLY_SAMPLED = 0.8  # The least coverage of a full scan. Spokes at the Nyquist rate have 0.9.
REFERENCE_STEPS = 10


class ShotVolume(ScanVolume):
    """A scan with a trajectory. If it is fully sampled, its true image is the root-sum-of-squares of its coils'."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.stack = ShotStack(scan, self._slice, CPU)
        shots = next((shots for shots in map(self.read, self.middle_first()) if shots.unit > 0), None)
        require(shots, f"{scan.path} holds only zeros")
        assert shots
        operator = NonCartesianOperator.along(shots.frequencies[None], shots.shape, shots.sampled[None])
        self.coverage = min(1.0, float(operator.coverage) / (2 * float(shots.frequencies.norm(dim=2).max())) ** 2)
        self.undersampled = self.coverage < FULLY_SAMPLED
        self._truths: dict[int, Tensor] = {}

    def read(self, index: int) -> Shots:
        with reading(self.scan.path):
            return self.stack.shots(index)

    def truth(self, index: int) -> Tensor:
        """(1, height, width) in the scan's units. Each is kept, since it takes a calibration and a solve."""
        if index not in self._truths:
            shots = self.read(index)
            self._truths[index] = _least_squares(shots) if shots.unit > 0 else torch.zeros(1, *shots.shape)
        return self._truths[index]

    def _slice(self, index: int) -> Slice:
        part = self.scan.read(index)
        return Slice(part.kspace, noise=part.covariance, trajectory=part.trajectory)


@dataclass(frozen=True)
class ShotItem(Item):
    """A fully sampled slice loses shots on the fly. One that is undersampled already is taken as it stands."""

    source: ShotVolume
    index: int

    is_measured = True

    @property
    def has_reference(self) -> bool:
        return not self.source.undersampled

    def actual(self, conditions: Conditions) -> Conditions:
        conditions = {**conditions, "trajectory": "stored", "coils": self.source.scan.coils, "noise": 0.0}
        return conditions if self.has_reference else {**conditions, "acceleration": 1 / self.source.coverage}

    def example(
        self, conditions: Conditions, settings: DataSettings, rng: Generator, *, training: bool
    ) -> Examples | None:
        shots = self.source.read(self.index)
        if shots.unit == 0:
            return None
        if not self.has_reference:
            shared = self.source.stack.shared_calibration(self.index) if settings.snr is None else None
            return calibrated_example(_with_noise(shots, settings.snr, rng), real=conditions["real"], shared=shared)
        shots = _with_noise(_thinned(shots, conditions["acceleration"], rng), settings.snr, rng)
        truth = self.source.truth(self.index)
        peak = float(truth.max()) if training else self.source.peak
        return calibrated_example(shots, truth, peak, real=conditions["real"])


def resampled_example(
    item: RawItem, conditions: Conditions, settings: DataSettings, rng: Generator, *, training: bool
) -> Examples | None:
    """The coil images of a fully sampled Cartesian slice, with their noise, sampled along a simulated trajectory."""
    measured, unit = item.source.read(item.index)
    if unit == 0:
        return None
    images = measured.framing.apply(ifft(measured.kspace))
    if training and settings.crop:
        rows, columns = random_window(root_sum_of_squares(images)[0], settings.crop, rng)
        images = images[..., rows, columns]
    shape, truth = tuple(images.shape[2:]), unit * root_sum_of_squares(images)
    frequencies = draw_trajectory(conditions, shape, rng)
    shots = Shots(Nufft(frequencies[None], shape).forward(images)[0], frequencies, shape, unit)
    peak = float(truth.max()) if training else item.source.peak
    return calibrated_example(_with_noise(shots, settings.snr, rng), truth, peak, real=conditions["real"])


def calibrated_example(
    shots: Shots, truth: Tensor | None = None, peak: float = 1, *, real: bool, shared: Calibration | None = None
) -> Examples:
    """One problem whose maps and noise level are estimated. truth, peak: in the scan's units."""
    found = (shared or Calibration.of(shots, CPU)).applied_to(shots, CPU, real=real)
    if truth is None:
        return Examples(found.problem, torch.empty(1, 0, 0), torch.ones(1), found.finishing)
    scale = shots.unit * found.problem.scale.flatten()
    return Examples(found.problem, truth / scale, peak / scale, found.finishing)


def _least_squares(shots: Shots) -> Tensor:
    calibration = Calibration.of(shots, CPU)
    shots = calibration.corrected(shots).mixed(calibration.unmixing)
    operator = NonCartesianOperator.along(shots.frequencies[None], calibration.grid, shots.sampled[None])
    images = conjugate_gradients(operator.normal, operator.grid(operator.weigh(shots.kspace[None])), REFERENCE_STEPS)
    zoom = calibration.zoom(shots)
    return root_sum_of_squares(Framing.middle(calibration.grid, shots.shape).apply(images)) * (zoom * shots.unit)


def _thinned(shots: Shots, acceleration: float, rng: Generator) -> Shots:
    """Shots that are spread evenly in angle. A spoke through the centre is the same from either end."""
    first, last = torch.view_as_complex(shots.frequencies[:, [0, -1]].contiguous()).numpy().T
    outer = np.where(np.abs(last) >= np.abs(first), last, first)
    period = math.pi if np.median(np.abs(first + last) / np.abs(outer)) < 0.5 else 2 * math.pi
    order = np.argsort(np.angle(outer) % period)
    count = min(len(order), max(FEWEST_SHOTS, round(len(order) / acceleration)))
    return shots.take(torch.from_numpy(order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)]))


def _with_noise(shots: Shots, snr: float | None, rng: Generator) -> Shots:
    if snr is None:
        return shots
    noise = noise_for_snr(shots.kspace[None], shots.sampled, snr)[0] * complex_noise(tuple(shots.kspace.shape), rng)
    return replace(shots, kspace=shots.kspace + shots.sampled * noise, covariance=None)
