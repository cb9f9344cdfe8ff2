"""Sets of problems for training, validation and testing."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from tfpnp import ASSETS
from tfpnp.data.conditions import Conditions, users_mask
from tfpnp.data.examples import Examples
from tfpnp.data.files import hold_out, load_items
from tfpnp.data.items import Item
from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.physics.masks import MASKS

log = logging.getLogger(__name__)

HELD_OUT = 0.2
VALIDATION_SEED = 2**31  # Validation problems are the same in every run.


@dataclass(frozen=True)
class Case:
    """One named problem of a fixed set."""

    name: str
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

    def draw(self, rng: Generator) -> Examples:
        """A new training problem."""
        item = self.items[rng.integers(len(self.items))]
        return item.measure(Conditions.random(self.settings, rng), self.settings, rng, training=True)

    def cases(self, count: int, seed: int = VALIDATION_SEED) -> Iterator[Case]:
        """A fixed set of problems that takes each slice equally often, made one at a time."""
        rng = np.random.default_rng(seed)
        order = np.concatenate([rng.permutation(len(self.items)) for _ in range(-(-count // len(self.items)))])
        for number, conditions in enumerate(Conditions.spread(self.settings, count, rng)):
            item = self.items[order[number]]
            example = item.measure(conditions, self.settings, np.random.default_rng([seed, number]), training=False)
            yield Case(f"{item.name} #{number}", item, conditions, example)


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
