"""Checking that an operator is what solvers take it for."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tfpnp.errors import InputError, require
from tfpnp.physics.adapters import as_operator
from tfpnp.physics.operators import Operator, probe_like
from tfpnp.transforms.algebra import dot, for_each_sample

TRIALS = 6
ROUNDING = 2e-3
TOLERANCE = 0.05


@torch.no_grad()
def check_operator(operator: Any, measurements: Tensor, *, tolerance: float = TOLERANCE) -> float:
    """Raise ValueError, naming the cause, unless the operator is linear, keeps samples apart and has a true adjoint.

    Args:
        operator: An `Operator`, a pair (forward, adjoint) of functions, or a linear DeepInverse physics.
        measurements: Any batch of the operator's measurements. Only its shape, type and device matter.
        tolerance: The largest relative error of the adjoint that passes. Any beyond rounding gets a warning.

    Returns:
        The adjoint's relative error on white noise, in the worst sample.
    """
    operator = as_operator(operator)
    return check_laws(operator, image_like(operator, measurements), measurements, tolerance)


def check_laws(operator: Operator, image: Tensor, measurements: Tensor, tolerance: float = TOLERANCE) -> float:
    """The same check, given what `image_like` returned."""
    _require_linear(operator.forward, image, "forward")
    _require_linear(operator.adjoint, measurements, "adjoint")
    error = _adjoint_error(operator, image, measurements)
    if error > tolerance:
        raise InputError(f"the adjoint is wrong: {_adjoint_fault(operator, image, error)}")
    if error > ROUNDING:
        message = f"the adjoint is inexact: ⟨A x, y⟩ and ⟨x, Aᴴ y⟩ differ by {error:.1%}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return error


def image_like(operator: Operator, measurements: Tensor) -> Tensor:
    """Images of the shape and type that the operator takes. Raises InputError if the measurements do not fit it."""
    given = tuple(measurements.shape)
    image = _call(operator.adjoint, probe_like(measurements), "adjoint")
    require(
        image.ndim == 4 and len(image) == len(measurements),
        f"the adjoint must return images of shape (batch, 1, H, W), but gave {tuple(image.shape)} for measurements "
        f"of shape {given}, whose first axis is the batch",
    )
    again = _call(operator.forward, image, "forward")
    require(
        again.shape == given, f"the forward map gives shape {tuple(again.shape)}, but the measurements have {given}"
    )
    same_kind = again.is_complex() == measurements.is_complex()
    require(same_kind, f"the forward map gives {again.dtype}, but the measurements are {measurements.dtype}")
    require(again.flatten(1).any(1).all(), "the operator measures nothing: it gives only zeros")
    return image


def _call(function: Callable[[Tensor], Tensor], values: Tensor, name: str) -> Tensor:
    try:
        result = function(values)
    except (RuntimeError, IndexError) as error:
        given = f"{values.dtype} of shape {tuple(values.shape)}, whose first axis is the batch"
        raise InputError(f"the {name} map failed on {given}: {error}") from error
    require(isinstance(result, Tensor), f"the {name} map must return a tensor, but gave a {type(result).__name__}")
    require(result.isfinite().all(), f"the {name} map gave NaN or infinite values")
    return result


def _require_linear(function: Callable[[Tensor], Tensor], like: Tensor, name: str) -> None:
    first, second = probe_like(like, 1), probe_like(like, 2)
    response = function(first)
    linear = _close(function(first - 2 * second), response - 2 * function(second))
    require(linear, f"the {name} map is not linear; it must add no noise or offset, and must not clip")
    weights = torch.arange(1, len(like) + 1, device=like.device) / len(like)
    weighted = function(first * for_each_sample(weights, like))
    apart = _close(weighted, response * for_each_sample(weights, response))
    require(apart, f"the {name} map mixes the samples of a batch; does an FFT, shift or sum run over the first axis?")


def _adjoint_error(operator: Operator, image: Tensor, measurements: Tensor) -> float:
    """For white x, the mean square of ⟨x, v⟩ is ‖v‖², so this estimates ‖(Aᴴ − adjoint) y‖ / ‖Aᴴ y‖."""
    differences, sizes = [], []
    for trial in range(TRIALS):
        x, y = probe_like(image, 3 + 2 * trial), probe_like(measurements, 4 + 2 * trial)
        back = operator.adjoint(y)
        differences.append((_inner(operator.forward(x), y) - _inner(x, back)).square())
        sizes.append(_inner(back, back))
    return float((sum(differences) / sum(sizes)).max().sqrt())  # type: ignore[union-attr]


def _adjoint_fault(operator: Operator, image: Tensor, error: float) -> str:
    x, other = probe_like(image, 1), probe_like(image, 2)
    y = operator.forward(x)
    back = operator.adjoint(y)
    factor = float(_inner(x, back)[0] / _inner(y, y)[0])
    remainder = (_inner(other, back) - factor * _inner(operator.forward(other), y)) / _inner(back, back).sqrt()
    if abs(factor - 1) > ROUNDING and abs(remainder[0]) < ROUNDING:
        return f"it is {factor:.4g} times the true one; check its scaling, such as an FFT's norm"
    return (
        f"⟨A x, y⟩ and ⟨x, Aᴴ y⟩ differ by {error:.0%}; it must be the conjugate transpose, not an inverse, "
        "with the forward map's masks and boundaries"
    )


def _inner(a: Tensor, b: Tensor) -> Tensor:
    return dot(*(values.to(torch.promote_types(values.dtype, torch.float64)) for values in (a, b))).flatten()


def _close(found: Tensor, expected: Tensor) -> bool:
    return bool(_inner(found - expected, found - expected).sum() <= ROUNDING**2 * _inner(expected, expected).sum())
