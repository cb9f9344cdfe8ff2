"""Inner products and conjugate gradients, each sample on its own."""

from collections.abc import Callable

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Re⟨a, b⟩ of each sample of two batches, both real or both complex, with all axes kept."""
    if not a.is_complex():
        return for_each_sample((a * b).flatten(1).sum(1), a)
    products = torch.view_as_real(a.resolve_conj()) * torch.view_as_real(b.resolve_conj())
    return for_each_sample(products.flatten(1).sum(1), a)


def for_each_sample(numbers: Tensor, batch: Tensor) -> Tensor:
    """One number for each sample, shaped to multiply a batch of any rank."""
    return numbers.reshape(-1, *[1] * (batch.ndim - 1))


def to_single(values: Tensor) -> Tensor:
    """As float32 or complex64."""
    return values.to(torch.complex64 if values.is_complex() else torch.float32)


def power(values: Tensor) -> Tensor:
    """|values|², without the square root of `abs`."""
    return values.real.square() + values.imag.square() if values.is_complex() else values.square()


def root_sum_of_squares(images: Tensor, dim: int = 1) -> Tensor:
    """The magnitude over coils or map sets. Its gradient at zero is zero."""
    return power(images).sum(dim).clamp_min(torch.finfo(torch.float32).tiny).sqrt()


def conjugate_gradients(apply: Callable[[Tensor], Tensor], residual: Tensor, steps: int) -> Tensor:
    """Approach the solution of apply(x) = residual from x = 0, for a positive semi-definite map.

    The number of steps is fixed, so that nothing waits for the device. A sample that has converged to rounding
    error, or whose right-hand side is zero, stays where it is and keeps finite gradients.
    """
    solution = torch.zeros_like(residual)
    direction, energy = residual, dot(residual, residual)
    floor = 1e-13 * energy.detach() + 1e-18
    for step in range(steps):
        mapped = apply(direction)
        curvature = dot(direction, mapped)
        active = (energy > floor) & (curvature > 0)
        length = active * energy / torch.where(active, curvature, 1)
        solution = solution.addcmul(length, direction)
        if step + 1 < steps:
            residual = residual.addcmul(length, mapped, value=-1)
            previous, energy = energy, dot(residual, residual)
            direction = residual.addcmul(active * energy / torch.where(active, previous, 1), direction)
    return solution
