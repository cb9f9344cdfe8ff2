"""Slices of raw scans, read from disk when they are needed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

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
from tfpnp.mri.calibration.checks import measure
from tfpnp.mri.calibration.finishing import Finishing
from tfpnp.mri.calibration.pipeline import Calibrated, Measured, calibrate
from tfpnp.mri.framing import Framing
from tfpnp.mri.io.formats import open_scan
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.undersampling import draw_mask
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.physics.random import complex_noise, noise_for_snr
from tfpnp.transforms.algebra import root_sum_of_squares
from tfpnp.transforms.fourier import fft, ifft

FULLY_SAMPLED = 0.7  # The least share of its bounding box that a full scan fills; an elliptical one fills 0.79.
ROOM_FOR_CALIBRATION = 80  # In a smaller crop, a centre of calibration lines would leave few others to sample.


class ScanVolume(ABC):
    """A scan on disk, whatever its trajectory."""

    scan: Scan

    @abstractmethod
    def truth(self, index: int) -> Tensor:
        """A slice's true image: (1, height, width) in the scan's units."""

    @cached_property
    def peak(self) -> float:
        """Of the whole volume, as fastMRI's metrics take it."""
        return max(float(self.truth(index).max()) for index in range(len(self.scan)))

    def middle_first(self) -> list[int]:
        """The slices' indices, from those least likely to be empty."""
        return sorted(range(len(self.scan)), key=lambda index: abs(index - len(self.scan) // 2))


class RawVolume(ScanVolume):
    """A scan. Its true image, if any, is its stored target or the root-sum-of-squares of its fully sampled coils."""

    def __init__(self, path: Path) -> None:
        self.scan = open_scan(path)
        require(not self.scan.trajectory, f"{path} has a trajectory; give modality=radial or modality=spiral")
        slices = (self.read(index) for index in self.middle_first())
        mask = next((measured.mask for measured, unit in slices if unit > 0), None)
        require(mask is not None, f"{path} holds only zeros")
        assert mask is not None
        self.undersampled = not _is_full(mask)

    def read(self, index: int) -> tuple[Measured, float]:
        part = self.scan.read(index)
        with reading(self.scan.path):
            options = {"mask": part.mask, "noise": part.covariance, "reference": part.reference}
            measured, unit = measure(part.kspace, torch.device("cpu"), framing=self.scan.framing, **options)
        return measured.without_oversampling(), unit

    def truth(self, index: int, known: tuple[Measured, float] | None = None) -> Tensor:
        """(1, height, width) in the scan's units."""
        if self.scan.target:
            target = torch.from_numpy(np.abs(self.scan.target(index)).astype(np.float32))[None]
            sound = target.shape[1:] == self.scan.framing.shape and target.isfinite().all()
            require(sound, f"the target of {self.scan.path} is not finite, or does not fit its k-space")
            return target
        measured, unit = known or self.read(index)
        return root_sum_of_squares(measured.framing.apply(ifft(measured.kspace))) * unit


@dataclass(frozen=True)
class RawItem(Item):
    """A fully sampled slice is undersampled on the fly. One that is undersampled already is taken as it stands."""

    source: RawVolume
    index: int

    is_measured = True

    @property
    def has_reference(self) -> bool:
        return bool(self.source.scan.target) or not self.source.undersampled

    def actual(self, conditions: Conditions) -> Conditions:
        conditions = {**conditions, "coils": self.source.scan.coils, "noise": 0.0}
        if not self.source.undersampled:
            return conditions
        share = float(self.source.read(self.index)[0].mask.float().mean())
        return {**conditions, "mask": "stored", "acceleration": share and 1 / share}

    def example(
        self, conditions: Conditions, settings: DataSettings, rng: Generator, *, training: bool
    ) -> Examples | None:
        measured, unit = known = self.source.read(self.index)
        if unit == 0:
            return None
        with reading(self.source.scan.path):
            if training and not self.source.undersampled:
                (whole,) = calibrate(measured, real=conditions["real"], cache=True)
                return _training_example(whole, conditions, settings, rng)
            if not self.source.undersampled:
                mask = measured.mask & _draw(conditions, measured.kspace, rng)[0, 0].bool()
                measured = replace(measured, kspace=measured.kspace * mask, mask=mask)
            (calibrated,) = calibrate(_with_noise(measured, settings.snr, rng), real=conditions["real"], cache=True)
        if not self.has_reference:
            return Examples(calibrated.problem, torch.empty(1, 0, 0), torch.ones(1), calibrated.finishing)
        scale = unit * calibrated.problem.scale.flatten()
        truth = self.source.truth(self.index, known) / scale
        peak = truth.amax((1, 2)) if training else self.source.peak / scale
        return Examples(calibrated.problem, truth, peak, calibrated.finishing)


def _training_example(whole: Calibrated, conditions: Conditions, settings: DataSettings, rng: Generator) -> Examples:
    """A window of the coil images and of their maps is a smaller scan with the same anatomy, phase and noise."""
    operator = whole.problem.operator
    assert isinstance(operator, CartesianOperator)
    images, maps, acquired = ifft(whole.problem.measurements), operator.maps, operator.mask
    if settings.crop:
        rows, columns = random_window(root_sum_of_squares(images)[0], settings.crop, rng)
        images, maps = images[..., rows, columns], None if maps is None else maps[..., rows, columns].contiguous()
        acquired = torch.nn.functional.interpolate(acquired, images.shape[2:], mode="nearest-exact")
    mask = _draw(conditions, images, rng, calibration=min(images.shape[2:]) >= ROOM_FOR_CALIBRATION)
    operator = CartesianOperator(acquired * mask, maps, conditions["real"])
    noise_std = whole.problem.noise_std
    kspace = operator.mask * fft(images)
    if settings.snr is not None:
        added = noise_for_snr(kspace, operator.mask, settings.snr)
        kspace = kspace + added * operator.mask * complex_noise(tuple(kspace.shape), rng)
        noise_std = (noise_std**2 + added**2).sqrt()
    problem = Problem.normalised(operator, kspace, noise_std, real=conditions["real"])
    finishing = Finishing(whole.finishing.unmixing, Framing.whole(tuple(images.shape[2:])))
    truth = finishing.magnitude(images) / problem.scale[:, 0]
    return Examples(problem, truth, truth.amax((1, 2)), finishing)


def _with_noise(measured: Measured, snr: float | None, rng: Generator) -> Measured:
    if snr is None:
        return measured
    noise = noise_for_snr(measured.kspace, measured.mask, snr) * complex_noise(tuple(measured.kspace.shape), rng)
    return replace(measured, kspace=measured.kspace + measured.mask * noise, covariance=None)


def _draw(conditions: Conditions, coil_data: Tensor, rng: Generator, *, calibration: bool = True) -> Tensor:
    shape = (coil_data.shape[2], coil_data.shape[3])
    return draw_mask(conditions, shape, rng, calibration=calibration and coil_data.shape[1] > 1)


def _is_full(mask: Tensor) -> bool:
    rows, columns = (mask.any(axis).nonzero()[:, 0].tolist() for axis in (1, 0))
    box = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return box.shape == (len(rows), len(columns)) and bool(box.float().mean() >= FULLY_SAMPLED)
