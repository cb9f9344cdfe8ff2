"""Lanczos quadrature (Golub and Meurant): the traces of (G + λ)⁻¹ for any λ, from one pass of a probe through G."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.transforms.algebra import dot
from tfpnp.transforms.subbands import Subbands

EXHAUSTED = 1e-3  # A new direction that is this short is rounding error.
LEAST_SHIFT = 1e-5  # Well above the rounding error of an eigenvalue that should be zero.


@dataclass(frozen=True)
class Quadrature:
    """A positive semi-definite map G of norm at most 1, as a tridiagonal matrix in the Krylov space of a probe.

    Attributes:
        diagonal: (batch, 1, 1, steps).
        off_diagonal: The same; the last entry leads out of the space.
        overlaps: (batch, subbands, 1, steps): each basis vector's mean product with the probe, times the probe's norm.
    """

    diagonal: Tensor
    off_diagonal: Tensor
    overlaps: Tensor

    @classmethod
    def of(
        cls, apply: Callable[[Tensor], Tensor], probe: Tensor, basis: Subbands, support: Tensor, steps: int
    ) -> "Quadrature":
        """Apply G `steps` times. The probe's coefficients have modulus 1 on the support, and are 0 outside it."""
        norm = dot(probe, probe).sqrt().clamp_min(1)
        vector = probe / norm
        previous = torch.zeros_like(vector)
        length = torch.zeros_like(norm)
        diagonal, off_diagonal, overlaps = [], [], []
        for _ in range(steps):
            overlaps.append(norm * basis.mean((probe.conj() * vector).real, support))
            mapped = apply(vector) - length * previous
            diagonal.append(dot(vector, mapped))
            mapped = mapped - diagonal[-1] * vector
            length = dot(mapped, mapped).sqrt()
            length = length * (length > EXHAUSTED)
            off_diagonal.append(length)
            previous = vector
            vector = mapped * ((length > 0) / length.clamp_min(EXHAUSTED))
        return cls(torch.cat(diagonal, 3), torch.cat(off_diagonal, 3), torch.cat(overlaps, 3))

    def mean_diagonal(self, shift: Tensor) -> Tensor:
        """(batch, subbands, 1, 1): the mean of the diagonal of λ (G + λ)⁻¹ in each subband, at that subband's λ."""
        shift = shift.clamp_min(LEAST_SHIFT)
        rows = list(zip(*(part.split(1, 3) for part in (self.diagonal, self.off_diagonal, self.overlaps)), strict=True))
        # Gaussian elimination from the last row to the first.
        pivot = torch.ones_like(shift)
        total = torch.zeros_like(shift)
        for number, (diagonal, off_diagonal, overlap) in enumerate(reversed(rows)):
            factor = off_diagonal / pivot if number else 0
            pivot = diagonal + shift - factor * off_diagonal
            total = overlap - factor * total
        return shift * total / pivot
