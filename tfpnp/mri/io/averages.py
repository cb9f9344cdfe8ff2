"""Averaging k-space that was measured several times."""

import cmath
from collections.abc import Iterable

import numpy as np

from tfpnp.mri.io.coil_model import joining_phase

SIGNIFICANT = 4  # In deviations of the correlation that noise alone would have.
LINE_COHERENCE = 0.5  # A line that agrees this well with the others gets a phase of its own.


def mean_of(repeats: Iterable[np.ndarray], *, align: bool = True, reference: np.ndarray | None = None) -> np.ndarray:
    """The mean of (coils, readout, ...) arrays, at each point over those that sampled it.

    align: first turn each to the phase of those before it. The field drifts during a scan, and signal would cancel.
    reference: a calibration scan, by which 2-D repeats are aligned even if they share no lines.
    """
    repeats = iter(repeats)
    total = next(repeats)
    count = total.any(0).astype(np.float32)
    for repeat in repeats:
        if align and (count * repeat.any(0)).any():
            repeat = repeat * _turn(repeat, total)
        elif align and reference is not None and repeat.ndim == 3:
            repeat = repeat * cmath.rect(1, joining_phase(total / np.maximum(count, 1), repeat, reference))
        total = total + repeat
        count += repeat.any(0)
    return total / np.maximum(count, 1) if count.max() > 1 else total


def _turn(repeat: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The phase factor for each line: its own where it holds clear signal, else that of the whole repeat."""
    shared = repeat.any(0) & total.any(0)
    unit = np.abs(total).max() or 1
    ours, theirs = repeat * shared / unit, total * shared / unit
    products = (theirs * ours.conj()).sum((0, 1))
    energy = (np.abs(ours) ** 2 + np.abs(theirs) ** 2).sum((0, 1)) / 2
    samples = len(repeat) * shared.sum(0)
    whole = products.sum() if abs(products.sum()) * np.sqrt(samples.sum()) > SIGNIFICANT * energy.sum() else 1
    clear = np.abs(products) > energy * np.maximum(LINE_COHERENCE, SIGNIFICANT / np.sqrt(np.maximum(samples, 1)))
    return np.exp(1j * np.angle(np.where(clear, products, whole))).astype(np.complex64)
