"""The things that a dataset holds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from numpy.random import Generator

from tfpnp.data.conditions import Conditions
from tfpnp.data.examples import Examples
from tfpnp.data.settings import DataSettings


@dataclass(frozen=True)
class Item(ABC):
    """One slice. `volume` names its file and `fingerprint` that file's content."""

    name: str
    volume: str
    subject: str
    fingerprint: str

    def actual(self, conditions: Conditions) -> Conditions:
        """The conditions, with whatever the slice itself fixes."""
        return conditions

    @abstractmethod
    def measure(
        self, conditions: Conditions, settings: DataSettings, rng: Generator, *, training: bool
    ) -> Examples | None:
        """One undersampled problem, or None if the slice is empty. For training, it is varied at random too."""
