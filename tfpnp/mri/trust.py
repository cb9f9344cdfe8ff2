"""A solver's expected error, as that of the finished image of a scan."""

import torch
from torch import Tensor

from tfpnp.mri.calibration.pipeline import Calibrated
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.transforms.fourier import blur
from tfpnp.trust.assessment import psnr_of

OBJECT_BLUR_PIXELS = 2.0
OBJECT_LEVEL = 0.08  # Of the blurred image's peak.


def finished_error(batch: Calibrated, squared_error: Tensor) -> Tensor:
    """(batch, height, width): the root mean square error of the finished magnitude, in the problem's units."""
    operator = batch.problem.operator
    assert isinstance(operator, CartesianOperator)
    return batch.finishing.magnitude(operator.expand(squared_error.sqrt().to(torch.complex64)))


def psnr_inside_object(magnitude: Tensor, error: Tensor) -> Tensor:
    """(batch,) in dB, with the image's maximum as peak. Air does not count."""
    blurred = blur(magnitude, OBJECT_BLUR_PIXELS).real
    inside = blurred >= OBJECT_LEVEL * blurred.amax((1, 2), keepdim=True)
    return psnr_of((error.square() * inside).sum((1, 2)) / inside.sum((1, 2)), magnitude.amax((1, 2)))
