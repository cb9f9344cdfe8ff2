"""Cartesian MRI as a modality: simulated scans of images, and raw scans."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tfpnp.data.augmentation import vary
from tfpnp.data.conditions import Chance, Conditions, Distribution, LogUniform
from tfpnp.data.examples import Examples, Magnitude, Recipe
from tfpnp.data.folders import fingerprint
from tfpnp.data.images import IMAGE_SUFFIXES
from tfpnp.data.items import Item
from tfpnp.data.modality import Modality
from tfpnp.data.recipes import one_number
from tfpnp.data.settings import DataSettings
from tfpnp.errors import reading
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.calibration.pipeline import calibrate
from tfpnp.mri.framing import Framing
from tfpnp.mri.imperfections import correlate, folded_part, kspace_window
from tfpnp.mri.io.containers import is_twix
from tfpnp.mri.io.formats import SCAN_SUFFIXES, holds_kspace
from tfpnp.mri.masks import MASKS
from tfpnp.mri.raw import RawItem, RawVolume
from tfpnp.mri.scan_recipe import Acquisition, ScanRecipe
from tfpnp.mri.simulation import Loops, outline, roughen, smooth_phase, truncate
from tfpnp.mri.undersampling import draw_mask, users_mask
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Domain
from tfpnp.physics.random import complex_noise
from tfpnp.transforms.fourier import fft, ifft


class Mri(Modality):
    """Its conditions are `mask`, `coils`, `acceleration`, `noise` and `real`, from the keys of `data`."""

    name = "mri"
    domain = Domain.complex
    suffixes = tuple(dict.fromkeys(IMAGE_SUFFIXES + SCAN_SUFFIXES))

    def distributions(self) -> Mapping[str, Distribution]:
        return {
            "mask": self.settings.masks,
            "coils": self.settings.coils,
            "acceleration": LogUniform(*self.settings.acceleration),
            "noise": LogUniform(*self.settings.noise),
            "real": Chance(self.settings.real_share),
        }

    @property
    def real(self) -> bool:
        return self.mix.distributions["real"] == Chance(1)

    def draw(self, item: Item, conditions: Conditions, rng: Generator, *, training: bool) -> Recipe | None:
        if isinstance(item, RawItem):
            example = item.example(conditions, self._settings_for(conditions), rng, training=training)
            return self.mistold(example, rng) if example and training else example
        return super().draw(item, conditions, rng, training=training)

    def image(self, stored: Tensor, conditions: Conditions, rng: Generator, *, training: bool) -> Tensor:
        """With a phase, unless it is real, and whatever else the settings give it of a raw image."""
        settings = self._settings_for(conditions)
        factor = rng.uniform(1, settings.truncation) if settings.truncation > 1 else 1
        image = vary(stored, settings.crop and round(settings.crop * factor), rng) if training else stored
        shape = (image.shape[0], image.shape[1])
        if training and _happens(settings.outline_share, rng):
            image = image * outline(shape, rng)
            image = image / image.abs().max()
        if not (conditions["real"] or image.is_complex()):
            image = image * smooth_phase(shape, rng)
        if _happens(settings.rough_share, rng):
            image = roughen(image, rng)
        if factor > 1:
            image = truncate(image, tuple(round(side / factor) for side in shape))
        return image.abs() if conditions["real"] else image

    def recipe(self, image: Tensor, conditions: Conditions, rng: Generator) -> Recipe:
        settings = self.settings
        shape = (image.shape[0], image.shape[1])
        image = image.to(torch.complex64)
        coils = conditions["coils"]
        loops = Loops.random(coils, rng) if coils > 1 else None
        folded = coils > 1 and _happens(settings.folded_share, rng)
        calibrated = folded or _happens(settings.calibrated_share, rng)
        mask = draw_mask(conditions, shape, rng, calibration=calibrated and coils > 1)
        if _happens(settings.partial_fourier_share, rng):
            mask[..., : max(0, min(int(rng.uniform(1 / 8, 3 / 8) * shape[1]), shape[1] // 2 - 12))] = 0
        noise = complex_noise((1, coils, *shape), rng)
        if _happens(settings.correlated_share, rng):
            noise = correlate(noise, rng)
        if _happens(settings.filtered_share, rng):
            window = kspace_window(shape, rng)
            image = ifft(window * fft(image))
            image = image.abs().to(image.dtype) if conditions["real"] else image
            noise = window * noise
            mask = mask * (window > 0)
        scan = ScanRecipe(
            image=image[None, None],
            loops=loops,
            folding=folded_part(image, loops.maps(shape)[0], rng).view_as(noise) if loops and folded else None,
            mask=mask,
            noise=noise,
            noise_std=one_number(conditions["noise"]),
            snr=settings.snr,
            real=conditions["real"],
            transposed=_happens(settings.transposed_share, rng),
        )
        return _calibrated(scan.acquire(), conditions["real"]) if calibrated else scan

    def padded(self, examples: Examples) -> Examples:
        """Simulated scans get the mix's largest number of coils, of which the added ones see nothing.

        One uniform coil then loses its closed-form data step, but conjugate gradients are exact for it in three steps.
        """
        problem = examples.problem
        operator = problem.operator
        if not (isinstance(operator, CartesianOperator) and isinstance(examples.readout, Magnitude)):
            return examples
        missing = max(self.mix.choices["coils"]) - problem.measurements.shape[1]
        if missing <= 0:
            return examples
        maps = torch.ones_like(problem.measurements[:, None]) if operator.maps is None else operator.maps
        after_the_coils = (0, 0, 0, 0, 0, missing)
        operator = replace(operator, maps=F.pad(maps, after_the_coils))
        problem = replace(problem, operator=operator, measurements=F.pad(problem.measurements, after_the_coils))
        return replace(examples, problem=problem)

    def load(self, file: Path, name: str, subject: str) -> Sequence[Item]:
        if file.suffix.lower() == ".dat" and not is_twix(file):
            return []  # Many programs use that suffix.
        if not holds_kspace(file):
            return super().load(file, name, subject)
        volume, content = RawVolume(file), fingerprint(file)
        return [RawItem(f"{name}[{i}]", name, subject, content, volume, i) for i in range(len(volume.scan))]

    def subject_in(self, file: Path) -> str | None:
        """fastMRI's `patient_id`."""
        with reading(file):
            if not h5py.is_hdf5(file):
                return None
            with h5py.File(file, "r") as content:
                return str(content.attrs.get("patient_id", "")) or None

    def reported(self, item: Item, conditions: Conditions) -> Conditions:
        conditions = super().reported(item, conditions)
        return item.actual(conditions) if isinstance(item, RawItem) else conditions

    def fewest_cases(self, items: Sequence[Item]) -> int:
        if all(isinstance(item, RawItem) and item.source.undersampled for item in items):
            return 1
        for_each_mask = 2 if any(item.is_measured for item in items) else 12
        return for_each_mask * len(self.mix.choices["mask"])

    def picture(self, example: Examples) -> tuple[str, Tensor]:
        return "mask", (example.problem.measurements[0] != 0).any(0).float()

    def check(self, items: Sequence[Item]) -> None:
        for path in set(self.mix.choices["mask"]) - set(MASKS):
            users_mask(path)

    def _settings_for(self, conditions: Conditions) -> DataSettings:
        """A user's mask fits one size, so unless that is the crop's, images stay whole."""
        crop = self.settings.crop
        if conditions["mask"] in MASKS or set(users_mask(conditions["mask"]).shape) <= {crop, 1}:
            return self.settings
        return replace(self.settings, crop=None, truncation=1.0)


def _calibrated(scan: Acquisition, real: bool) -> Examples:
    """One problem whose maps and noise level are estimated, as for a raw scan."""
    measured = Measured(scan.kspace, scan.mask[0, 0].bool(), Framing.whole(tuple(scan.mask.shape[2:])))
    (found,) = calibrate(measured, real=real)
    # With masks of one shape, problems can share batches.
    operator = replace(found.problem.operator, mask=scan.mask)  # type: ignore[type-var]
    problem = replace(found.problem, operator=operator)
    return Examples(problem, scan.truth / problem.scale[:, 0], 1 / problem.scale.flatten(), found.finishing)


def _happens(share: float, rng: Generator) -> bool:
    """True with this probability. A share of zero draws nothing, so it leaves the other draws as they are."""
    return share > 0 and rng.random() < share
