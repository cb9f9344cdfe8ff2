"""Sets of problems for training, validation and testing."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from tfpnp import ASSETS, ranks
from tfpnp.data.conditions import Conditions, users_mask
from tfpnp.data.examples import Examples
from tfpnp.data.files import hold_out, load_items
from tfpnp.data.items import Item
from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.mri.masks import MASKS
from tfpnp.mri.raw import RawItem

log = logging.getLogger(__name__)

HELD_OUT = 0.2
VALIDATION_SEED = 2**31  # Validation problems are the same in every run.


@dataclass(frozen=True)
class Case:
    """One named problem of a fixed set."""

    name: str
    number: int
    item: Item
    conditions: Conditions
    example: Examples


@dataclass(frozen=True)
class Dataset:
    """Slices, and the mix of conditions under which they are measured."""

    items: Sequence[Item]
    settings: DataSettings

    def __post_init__(self) -> None:
        for path in set(self.settings.masks) - set(MASKS):
            users_mask(path)

    @property
    def fingerprints(self) -> set[str]:
        return {item.fingerprint for item in self.items}

    @property
    def has_scans(self) -> bool:
        return any(isinstance(item, RawItem) for item in self.items)

    def draw(self, rng: Generator) -> Examples:
        """A new training problem."""
        while True:
            item = self.items[int(rng.integers(len(self.items)))]
            if example := item.measure(Conditions.random(self.settings, rng), self.settings, rng, training=True):
                return example

    def cases(self, count: int, seed: int = VALIDATION_SEED) -> Iterator[Case]:
        """A fixed set of problems that takes each slice equally often, made one at a time. Empty slices are skipped."""
        return self._cases([[item] for item in self.items], count, seed, range(count))

    def test_cases(self, count: int | None, seed: int) -> tuple[int, Iterator[Case]]:
        """How many slices will come, and those. As in fastMRI, a raw volume is one case, with one mask for its slices.

        By default each image or volume is taken once, or more often until the mix of conditions is covered.
        Under torchrun each rank gets its share of the cases.
        """
        grouped: dict[str, list[Item]] = {}
        for item in self.items:
            grouped.setdefault(item.volume if isinstance(item, RawItem) else item.name, []).append(item)
        units = list(grouped.values())
        fixed = all(isinstance(item, RawItem) and item.source.undersampled for item in self.items)
        fewest = 1 if fixed else len(self.settings.masks) * (2 if self.has_scans else 12)
        count = count or max(len(units), fewest)
        order = _order(len(units), count, np.random.default_rng(seed))
        numbers = ranks.own(range(count))
        return sum(len(units[order[number]]) for number in numbers), self._cases(units, count, seed, numbers)

    def _cases(self, units: list[list[Item]], count: int, seed: int, numbers: Sequence[int]) -> Iterator[Case]:
        rng = np.random.default_rng(seed)
        order, found = _order(len(units), count, rng), False
        spread = Conditions.spread(self.settings, count, rng)
        for number in numbers:
            unit, conditions = units[order[number]], spread[number]
            told = conditions if self.settings.snr is None else replace(conditions, noise=0.0)
            for item in unit:
                if example := item.measure(
                    conditions, self.settings, np.random.default_rng([seed, number]), training=False
                ):
                    name = item.volume if isinstance(item, RawItem) else item.name
                    yield Case(f"{name} #{number}", number, item, item.actual(told), example)
                    found = True
        require(found or len(numbers) < count, f"all {count} slices drawn are empty; ask for more cases")


def _order(units: int, count: int, rng: Generator) -> np.ndarray:
    return np.concatenate([rng.permutation(units) for _ in range(-(-count // units))])[:count]


def training_sets(settings: DataSettings) -> tuple[Dataset, Dataset]:
    """Training and validation data. With no `val_path`, subjects are held out for validation and for testing."""
    items, validation = _split(settings, "train")
    if settings.path is not None and settings.val_path is None:
        items, _ = hold_out(items, HELD_OUT)
    return Dataset(items, settings), Dataset(validation, settings)


def evaluation_sets(settings: DataSettings, seen: Collection[str] = ()) -> tuple[Dataset, Dataset]:
    """Test and validation data. Files that a policy has seen are left out of the test data, if any others remain."""
    items, validation = _split(settings, "test")
    unseen = [item for item in items if item.fingerprint not in seen]
    if 0 < len(unseen) < len(items):
        log.info("Leaving out %d slices that the policy was trained or validated on.", len(items) - len(unseen))
    return Dataset(unseen or items, settings), Dataset(validation, settings)


def _split(settings: DataSettings, embedded: str) -> tuple[list[Item], list[Item]]:
    def load(path: str | None, part: str) -> list[Item]:
        return load_items(ASSETS / "images" / part if path is None else Path(path).expanduser(), settings.size)

    items = load(settings.path, embedded)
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
