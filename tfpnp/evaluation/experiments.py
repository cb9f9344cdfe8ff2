"""The experiments of a sweep over conditions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from tfpnp.data.conditions import describe
from tfpnp.data.modality import Modality
from tfpnp.errors import require
from tfpnp.evaluation.settings import Sweep
from tfpnp.evaluation.text import printable


@dataclass(frozen=True)
class Experiment:
    """A modality with some conditions fixed.

    Attributes:
        title: Those conditions, but for the SNR.
    """

    modality: Modality
    title: str
    snr: float | None


def experiments_of(sweep: Sweep, modality: Modality) -> Iterator[Experiment]:
    """One for each combination of the sweep's values. With nothing to sweep, one with the modality as it is."""
    axes = {name: values for name, values in (("mask", sweep.masks), ("acceleration", sweep.accelerations)) if values}
    for name, values in sweep.conditions.items():
        require(name not in axes, f"the condition {name} is swept twice")
        require(isinstance(values, list | tuple) and values, f"sweep.conditions.{name} must list values: {values!r}")
        axes[name] = values
    snrs: list[float | None] = [*sweep.snrs] or [None]
    for values, snr in product(product(*axes.values()), snrs):
        fixed = dict(zip(axes, values, strict=True))
        modality.mix.narrowed(fixed)  # Refuses an unknown condition now, before any work.
        narrowed = modality.under(fixed)
        if snr is not None:
            narrowed = narrowed.with_settings(replace(narrowed.settings, snr=snr))
        yield Experiment(narrowed, printable(", ".join(_title(sweep, *entry) for entry in fixed.items())), snr)


def _title(sweep: Sweep, name: str, value: Any) -> str:
    if name in sweep.conditions:
        return describe({name: value})
    return value if name == "mask" else f"R = {value:g}"
