"""An orthonormal, differentiable wavelet transform."""

from collections.abc import Sequence
from dataclasses import dataclass

import pywt
import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.errors import require


@dataclass(frozen=True)
class Wavelet:
    """The 2-D transform Ψ with PyWavelets' filters and periodic boundaries, over the last two axes.

    Subbands are ordered: the approximation, then from coarse to fine the differences between columns, between rows,
    and diagonal. Sides are padded with zeros to a multiple of 2^levels, so Ψᵀ Ψ = I at any size.
    """

    name: str = "haar"
    levels: int = 4

    def __post_init__(self) -> None:
        _taps(self.name)

    @property
    def subbands(self) -> int:
        return 3 * self.levels + 1

    def analyse(self, image: Tensor) -> list[Tensor]:
        """Ψ x, one tensor for each subband."""
        rows, columns = (-side % 2**self.levels for side in image.shape[-2:])
        smooth = F.pad(image, (0, columns, 0, rows)) if rows or columns else image
        details: list[Tensor] = []
        for _ in range(self.levels):
            low, high = self._split(smooth, -2)
            smooth, between_columns = self._split(low, -1)
            details = [between_columns, *self._split(high, -1), *details]
        return [smooth, *details]

    def synthesise(self, subbands: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
        """Ψᵀ c, for an image whose last two sides are those of `shape`."""
        smooth = subbands[0]
        for first in range(1, self.subbands, 3):
            between_columns, between_rows, diagonal = subbands[first : first + 3]
            smooth = self._merge(self._merge(smooth, between_columns, -1), self._merge(between_rows, diagonal, -1), -2)
        return smooth[..., : shape[-2], : shape[-1]]

    def energies(self, image: Tensor) -> Tensor:
        """The mean of |Ψ x|² in each subband: (..., height, width) to (..., subbands)."""
        return torch.stack([_mean_square(subband) for subband in self.analyse(image)], -1)

    def _split(self, signal: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        phases = signal.unflatten(axis, (-1, 2)).unbind(axis)
        taps = _taps(self.name)
        terms = [_roll(phases[tap.phase], -tap.shift, axis) for tap in taps]
        return _weighted(terms, [tap.low for tap in taps]), _weighted(terms, [tap.high for tap in taps])

    def _merge(self, low: Tensor, high: Tensor, axis: int) -> Tensor:
        phases = []
        for phase in (0, 1):
            taps = [tap for tap in _taps(self.name) if tap.phase == phase]
            terms = [_roll(band, tap.shift, axis) for tap in taps for band in (low, high)]
            phases.append(_weighted(terms, [weight for tap in taps for weight in (tap.low, tap.high)]))
        return torch.stack(phases, axis).flatten(axis - 1, axis)


@dataclass(frozen=True)
class _Tap:
    """Coefficient i takes sample 2 (i + shift) + phase with these weights."""

    shift: int
    phase: int
    low: float
    high: float


_TAPS: dict[str, list[_Tap]] = {}  # torch.compile would look through functools.cache, into PyWavelets.


def _taps(name: str) -> list[_Tap]:
    if name not in _TAPS:
        _TAPS[name] = _read_taps(name)
    return _TAPS[name]


def _read_taps(name: str) -> list[_Tap]:
    orthogonal = name in pywt.wavelist(kind="discrete") and pywt.Wavelet(name).orthogonal and name != "dmey"
    require(orthogonal, f"{name!r} is not an orthogonal wavelet; use haar, or one of the db, sym and coif families")
    filters = pywt.Wavelet(name)
    middle, weights = filters.dec_len // 2, enumerate(zip(filters.dec_lo, filters.dec_hi, strict=True))
    return [_Tap((middle - j) // 2, (middle - j) % 2, low, high) for j, (low, high) in weights]


def _roll(signal: Tensor, shift: int, axis: int) -> Tensor:
    return signal.roll(shift, axis) if shift else signal


def _weighted(terms: list[Tensor], weights: list[float]) -> Tensor:
    """The terms have gaps in memory, which makes them slow to read, so the first two are read in one pass."""
    total = torch.add(terms[0], terms[1], alpha=weights[1] / weights[0]).mul_(weights[0])
    for term, weight in zip(terms[2:], weights[2:], strict=True):
        total.add_(term, alpha=weight)
    return total


def _mean_square(subband: Tensor) -> Tensor:
    parts = torch.view_as_real(subband) if subband.is_complex() else subband[..., None]
    return torch.linalg.vector_norm(parts, dim=(-3, -2, -1)).square() / (subband.shape[-2] * subband.shape[-1])


HAAR = Wavelet()
