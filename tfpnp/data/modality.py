"""The modality contract: from images to problems with a known answer."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self, final

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches, plugins
from tfpnp.data.augmentation import vary
from tfpnp.data.conditions import Conditions, Distribution, LogUniform, Mix
from tfpnp.data.examples import Examples, Recipe
from tfpnp.data.files import image_items
from tfpnp.data.images import IMAGE_SUFFIXES
from tfpnp.data.items import ImageItem, Item
from tfpnp.data.recipes import LinearRecipe, TrainingRecipe, one_number
from tfpnp.data.settings import DataSettings, Reward
from tfpnp.errors import require
from tfpnp.physics.adapters import as_operator
from tfpnp.physics.checks import check_operator
from tfpnp.physics.problem import Domain

log = logging.getLogger(__name__)

# They lie in layers above this one, and are imported only when asked for.
MODALITIES = {
    "mri": "tfpnp.mri.modality:Mri",
    "ct": "tfpnp.modalities.ct:Ct",
    "radial": "tfpnp.mri.noncartesian.modality:Radial",
    "spiral": "tfpnp.mri.noncartesian.modality:Spiral",
    "deblur": "tfpnp.modalities.blur:Deblur",
    "inpaint": "tfpnp.modalities.holes:Inpaint",
    "super_resolve": "tfpnp.modalities.blur:SuperResolve",
    "phase_retrieval": "tfpnp.modalities.diffraction:PhaseRetrieval",
    "single_photon": "tfpnp.modalities.photons:SinglePhotonImaging",
}


class Modality:
    """A way of measuring images, under random conditions.

    Declare `conditions` and write `operator`, and it can be trained on and evaluated. Gaussian noise is added at the
    further condition `noise`, a share of the image's peak times ‖A‖. For other noise or another data term, override
    `measure` instead, or `recipe` to have it simulated in batches on the device.

    Attributes:
        name: Recorded in policies. A subclass that sets none is named after itself.
        conditions: For each name a `Uniform`, a `LogUniform`, a `Chance` or a list of choices. They become columns of
            the results, captions, groups and sweeps.
        domain: The values that its images can take.
        baselines: Its field's classical methods, which join the default evaluation: for each name there, the baseline
            that it stands for, such as `{"tv": "tv_admm:tuned_defaults"}`.
        suffixes: Of the files that `load` reads.
        settings: The run's `data`.
        reward: The run's `reward`.
    """

    name: str
    conditions: Mapping[str, Distribution] = MappingProxyType({})
    domain: str = Domain.positive
    baselines: Mapping[str, str] = MappingProxyType({})
    suffixes: ClassVar[tuple[str, ...]] = IMAGE_SUFFIXES
    settings = DataSettings()
    reward = Reward.psnr

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__)

    def operator(self, shape: tuple[int, int], conditions: Conditions, rng: Generator) -> Any:
        """For one (1, 1, height, width) image: an `Operator`, a pair of functions or a DeepInverse physics."""
        raise NotImplementedError(f"modality {self.name} must define operator(shape, conditions, rng)")

    def recipe(self, image: Tensor, conditions: Conditions, rng: Generator) -> Recipe:
        """How one (height, width) image with a peak of 1 is measured. Recipes are simulated in batches."""
        operator = as_operator(self.operator((image.shape[0], image.shape[1]), conditions, rng))
        recipe = LinearRecipe(
            image=image[None, None].to(torch.complex64),
            operator=operator,
            noise_std=one_number(conditions["noise"]),
            snr=self.settings.snr,
            domain=self.domain,
            rngs=batches.Objects([rng]),
        )
        can_be_joined = operator.per_sample is not None
        return recipe if can_be_joined else recipe.simulate()

    def measure(self, image: Tensor, conditions: Conditions, rng: Generator) -> Examples:
        """One problem for a (height, width) image with a peak of 1. An override is run one image at a time."""
        return self.recipe(image, conditions, rng).simulate()

    def image(self, stored: Tensor, conditions: Conditions, rng: Generator, *, training: bool) -> Tensor:
        """The image that the instrument sees. For training it is varied and cropped at random."""
        image = vary(stored, self.settings.crop, rng) if training else stored
        if self.domain == Domain.complex or (self.domain == Domain.real and not image.is_complex()):
            return image
        return image.abs()

    def draw(self, item: Item, conditions: Conditions, rng: Generator, *, training: bool) -> Recipe | None:
        """The recipe of one problem for an item, or None if the item is empty. `Examples` will do as a recipe."""
        assert isinstance(item, ImageItem)
        image = self.image(item.image, conditions, rng, training=training)
        measure = self.recipe if type(self).measure is Modality.measure else self.measure
        recipe = measure(image, conditions, rng)
        return self.mistold(recipe, rng) if training else recipe

    def mistold(self, recipe: Recipe, rng: Generator) -> Recipe:
        """With a noise level that is wrong by up to `data.noise_error`, and half the time by under its fourth root."""
        draw = rng.uniform(-1, 1)
        return TrainingRecipe(recipe, one_number(self.settings.noise_error ** (draw * abs(draw))))

    @final
    def example(self, item: Item, conditions: Conditions, rng: Generator, *, training: bool) -> Examples | None:
        """What `draw` gives, simulated."""
        recipe = self.draw(item, conditions, rng, training=training)
        return None if recipe is None else recipe.simulate()

    def padded(self, examples: Examples) -> Examples:
        """The same problems in a layout that more of the mix shares, for devices on which padding costs little."""
        return examples

    def load(self, file: Path, name: str, subject: str) -> Sequence[Item]:
        """The slices of a file."""
        return image_items(file, name, subject, self.settings.size)

    def subject_in(self, file: Path) -> str | None:
        """Whom a file shows, if it says so itself."""
        return None

    def distributions(self) -> Mapping[str, Distribution]:
        return {**self.conditions, "noise": self.conditions.get("noise") or LogUniform(*self.settings.noise)}

    @property
    def mix(self) -> Mix:
        """The conditions that are drawn, with the user's `data.conditions`."""
        return Mix(self.distributions()).narrowed(self.settings.conditions)

    @property
    def family(self) -> str:
        """Whose shipped policies it gets: those of the nearest built-in modality that it derives from, or `general`."""
        ancestors = (vars(ancestor).get("name") for ancestor in type(self).__mro__)
        return next((name for name in ancestors if name in MODALITIES), "general")

    @property
    def real(self) -> bool:
        """Whether all its images are real."""
        return self.domain != Domain.complex

    def reported(self, item: Item, conditions: Conditions) -> Conditions:
        """The conditions as they were, where the item or the settings overrule what was drawn."""
        return conditions if self.settings.snr is None else {**conditions, "noise": 0.0}

    def fewest_cases(self, items: Sequence[Item]) -> int:
        """How many test cases cover the mix."""
        return 36

    def picture(self, example: Examples) -> tuple[str, Tensor]:
        """A title and a (height, width) picture in [0, 1] of what was measured, for figures."""
        return "first estimate", example.shown(example.problem.zero_filled)[0]

    def check(self, items: Sequence[Item]) -> None:
        """Raise InputError now if problems cannot be made of these items."""
        if ignored := self.settings.changed_for_mri():
            log.warning("Modality %s ignores %s, which only MRI has.", self.name, ", ".join(ignored))
        rng = np.random.default_rng(0)
        example = self.example(items[0], self.mix.random(rng), rng, training=False)
        if example and example.problem.least_squares:
            check_operator(example.problem.operator, example.problem.measurements)

    def with_settings(self, settings: DataSettings) -> Self:
        modality = copy.copy(self)
        modality.settings = settings
        return modality

    def scored_by(self, reward: str) -> Self:
        modality = copy.copy(self)
        modality.reward = Reward(reward)
        return modality

    def under(self, conditions: Mapping[str, Any]) -> Self:
        """With other values for some conditions, as `data.conditions` gives them."""
        return self.with_settings(replace(self.settings, conditions={**self.settings.conditions, **conditions}))

    def suited_to(self, needs: Conditions) -> Self:
        """Narrowed to a solver's `needs_conditions`, where the mix offers them."""
        choices = self.mix.choices
        return self.under({name: value for name, value in needs.items() if value in choices.get(name, ())})


def make_modality(modality: str | Modality | type[Modality], settings: DataSettings | None = None) -> Modality:
    """The modality of that name, your own as `module:Class`, or a class or an object; under these settings if given."""
    if isinstance(modality, str):
        known = modality in MODALITIES or plugins.is_reference(modality)
        require(known, f"unknown modality {modality!r}; give module:Class, or choose from: {', '.join(MODALITIES)}")
        modality = plugins.instance(MODALITIES.get(modality, modality), Modality, "modality")
    made = modality() if isinstance(modality, type) else modality
    require(isinstance(made, Modality), f"a modality is a name or a Modality, not a {type(made).__name__}")
    return made if settings is None else made.with_settings(settings)
