"""What an image leaves unexplained of its measurements."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from tfpnp.physics.operators import Operator
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import power


@dataclass(frozen=True)
class Residual:
    """The grids are (batch, rows, columns): the measurements' last two axes, summed over the others, such as coils.

    Attributes:
        values: r = y − A x.
        measured: The grid of |y|², which is zero where nothing was measured.
        predicted: That of |A x|².
        unexplained: That of |r|².
        overlap: That of conj(A x) r.
        typical: (batch, 1, 1), the median of `unexplained` where something was measured.
        count: (batch, 1, 1), how many real numbers were measured.
    """

    operator: Operator
    values: Tensor
    measured: Tensor
    predicted: Tensor
    unexplained: Tensor
    overlap: Tensor
    typical: Tensor
    count: Tensor

    @classmethod
    def of(cls, problem: Problem, image: Tensor) -> "Residual":
        prediction = problem.operator.forward(image)
        residual = problem.measurements - prediction
        measured, unexplained = grid(power(problem.measurements)), grid(power(residual))
        typical = unexplained.masked_fill(measured == 0, torch.nan).flatten(1).nanmedian(1).values
        numbers_in_a_cell = residual[0].numel() // measured[0].numel() * (2 if residual.is_complex() else 1)
        return cls(
            operator=problem.operator,
            values=residual,
            measured=measured,
            predicted=grid(power(prediction)),
            unexplained=unexplained,
            overlap=grid(prediction.conj() * residual),
            typical=typical.nan_to_num().view(-1, 1, 1),
            count=numbers_in_a_cell * (measured > 0).sum((1, 2), keepdim=True),
        )

    @cached_property
    def backprojected(self) -> Tensor:
        """Aᴴ r."""
        return self.operator.adjoint(self.values)

    def noise_range(self, problem: Problem) -> tuple[Tensor, Tensor]:
        """(batch, 1, 1) bounds on the noise's variance, since the level told may be wrong.

        It is at least the residual's. It is at most what was told, and at most what the residual would be if every
        unknown of the image had been spent on fitting noise.
        """
        energy = self.unexplained.sum((1, 2), keepdim=True)
        spare = self.count - problem.components * problem.support.sum((1, 2, 3)).view(-1, 1, 1)
        told = problem.noise_std[:, 0] ** 2
        return energy / self.count.clamp_min(1), torch.where(spare > 0, told.minimum(energy / spare), told)


def grid(values: Tensor) -> Tensor:
    """(batch, ..., rows, columns) summed over the axes in between. A vector becomes one row."""
    rows, columns = (1, *values.shape[1:])[-2:]
    return values.reshape(len(values), -1, rows, columns).sum(1)
