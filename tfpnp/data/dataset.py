"""Sets of problems for training, validation and testing."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from tfpnp import ASSETS, batches, ranks
from tfpnp.data.conditions import Conditions, Mix
from tfpnp.data.examples import Examples, Recipe
from tfpnp.data.files import hold_out, subjects_of
from tfpnp.data.folders import find_files
from tfpnp.data.held_out import HeldOutRecipe
from tfpnp.data.items import Item
from tfpnp.data.modality import Modality, make_modality
from tfpnp.data.settings import DataSettings, Reward
from tfpnp.errors import InputError, require
from tfpnp.hardware import is_accelerator

log = logging.getLogger(__name__)

HELD_OUT = 0.2
VALIDATION_SEED = 2**31  # Validation problems are the same in every run.


@dataclass(frozen=True)
class Case:
    """One named problem of a fixed set."""

    name: str
    number: int
    item: Item
    modality: Modality
    conditions: Conditions
    example: Examples


@dataclass(frozen=True)
class Dataset:
    """Slices, and the modality that measures them."""

    items: Sequence[Item]
    modality: Modality

    def __post_init__(self) -> None:
        lacking = next((item for item in self.items if not item.has_reference), None)
        if lacking and self.modality.reward is Reward.psnr:
            advice = "so there is no truth to train or score against; give reward=held_out to do without"
            raise InputError(f"{lacking.volume} is undersampled and has no target, {advice}")

    @property
    def fingerprints(self) -> set[str]:
        return {item.fingerprint for item in self.items}

    @cached_property
    def mix(self) -> Mix:
        return self.modality.mix

    def draw(self, rng: Generator, *, training: bool = True) -> Examples:
        """A new problem. For training, its image is varied too."""
        return self._recipe(rng, training).simulate()

    def draw_many(
        self, count: int, rng: Generator, device: torch.device, *, training: bool = True
    ) -> list[batches.Placed[Examples]]:
        """New problems, simulated on the device as one batch for each layout.

        Their places, which stay on the host, give the order in which they were drawn. Each has a generator of its
        own, so the problems depend neither on the device nor on how many are drawn at once.
        """
        recipes = [self._recipe(np.random.default_rng(rng.integers(2**63)), training) for _ in range(count)]
        numbered = [batches.Placed(torch.tensor([place]), recipe) for place, recipe in enumerate(recipes)]
        parts = []
        for part in batches.join_by_layout(numbered):
            examples = batches.send(part.batch, device).simulate()
            if is_accelerator(device):
                examples = self.modality.padded(examples)
            parts.append(batches.Placed(part.places, examples))
        return batches.join_by_layout(parts)

    def _recipe(self, rng: Generator, training: bool) -> Recipe:
        while True:
            item = self.items[int(rng.integers(len(self.items)))]
            if recipe := self.modality.draw(item, self.mix.random(rng), rng, training=training):
                return self._scored(recipe, rng)

    def _scored(self, recipe: Recipe, rng: Generator) -> Recipe:
        if self.modality.reward is Reward.psnr:
            return recipe
        return HeldOutRecipe(recipe, torch.tensor([rng.integers(2**24)]))

    def cases(self, count: int, seed: int = VALIDATION_SEED) -> Iterator[Case]:
        """A fixed set of problems that takes each slice equally often, made one at a time. Empty slices are skipped."""
        return self._cases([[item] for item in self.items], count, seed, range(count))

    def validation_cases(self, count: int) -> list[Case]:
        """Fixed problems whose noise level is told as wrongly as in training."""
        rng = np.random.default_rng(VALIDATION_SEED)
        cases = self.cases(count)
        return [replace(case, example=self.modality.mistold(case.example, rng).simulate()) for case in cases]

    def test_cases(self, count: int | None, seed: int) -> tuple[int, Iterator[Case]]:
        """How many slices will come, and those. As in fastMRI, a raw volume is one case, with one mask for its slices.

        By default each image or volume is taken once, or more often until the mix of conditions is covered.
        Under torchrun each rank gets its share of the cases.
        """
        grouped: dict[str, list[Item]] = {}
        for item in self.items:
            grouped.setdefault(item.case_name, []).append(item)
        units = list(grouped.values())
        count = count or max(len(units), self.modality.fewest_cases(self.items))
        order = _order(len(units), count, np.random.default_rng(seed))
        numbers = ranks.own(range(count))
        return sum(len(units[order[number]]) for number in numbers), self._cases(units, count, seed, numbers)

    def _cases(self, units: list[list[Item]], count: int, seed: int, numbers: Sequence[int]) -> Iterator[Case]:
        rng = np.random.default_rng(seed)
        order = _order(len(units), count, rng)
        spread = self.mix.spread(count, rng)
        found = False
        for number in numbers:
            for item in units[order[number]]:
                own_rng = np.random.default_rng([seed, number])
                if example := self.modality.example(item, spread[number], own_rng, training=False):
                    example = self._scored(example, own_rng).simulate()
                    conditions = self.modality.reported(item, spread[number])
                    yield Case(f"{item.case_name} #{number}", number, item, self.modality, conditions, example)
                    found = True
        require(found or len(numbers) < count, f"all {count} slices drawn are empty; ask for more cases")


def _order(units: int, count: int, rng: Generator) -> np.ndarray:
    return np.concatenate([rng.permutation(units) for _ in range(-(-count // units))])[:count]


def training_sets(settings: DataSettings | None = None, *, modality: str | Modality = "mri") -> tuple[Dataset, Dataset]:
    """Training and validation data. With no `val_path`, subjects are held out for validation and for testing.

    A modality object keeps its own settings unless others are given.
    """
    modality = make_modality(modality, settings)
    items, validation = _split(modality, "train")
    if modality.settings.path is not None and modality.settings.val_path is None:
        items, _ = hold_out(items, HELD_OUT)
    return Dataset(items, modality), Dataset(validation, modality)


def evaluation_sets(
    settings: DataSettings | None = None, seen: Collection[str] = (), *, modality: str | Modality = "mri"
) -> tuple[Dataset, Dataset]:
    """Test and validation data. Files that a policy has seen are left out of the test data, if any others remain."""
    modality = make_modality(modality, settings)
    items, validation = _split(modality, "test")
    unseen = [item for item in items if item.fingerprint not in seen]
    if 0 < len(unseen) < len(items):
        log.info("Leaving out %d slices that the policy was trained or validated on.", len(items) - len(unseen))
    return Dataset(unseen or items, modality), Dataset(validation, modality)


def load_items(path: Path, modality: Modality) -> list[Item]:
    """Every slice of a file, or of the files in a folder and below it."""
    files = find_files(path, modality.suffixes)
    names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files]
    subjects = subjects_of(names, [modality.subject_in(file) for file in files])
    items = [item for entry in zip(files, names, subjects, strict=True) for item in modality.load(*entry)]
    require(items, f"every image in {path} is blank")
    return items


def _split(modality: Modality, embedded: str) -> tuple[list[Item], list[Item]]:
    def load(path: str | None, part: str) -> list[Item]:
        return load_items(ASSETS / "images" / part if path is None else Path(path).expanduser(), modality)

    settings = modality.settings
    items = load(settings.path, embedded)
    modality.check(items)
    if settings.path is not None and settings.val_path is None:
        items, validation = hold_out(items, HELD_OUT)
        if validation:
            return items, validation
        log.info("%s holds one subject, so the embedded images serve for validation.", settings.path)
    validation = load(settings.val_path, "validation")
    held = {item.fingerprint for item in validation}
    items = [item for item in items if item.fingerprint not in held]
    require(items, "every file of data.path is also validation data; give data.val_path other files")
    return items, validation
