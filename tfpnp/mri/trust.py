"""How far the finished image of a scan can be trusted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.mri.calibration.pipeline import Calibrated
from tfpnp.physics.coils import CoilOperator
from tfpnp.solvers import Solver
from tfpnp.transforms.fourier import blur
from tfpnp.trust.assessment import assess, psnr_of
from tfpnp.trust.uncertainty import locate_error
from tfpnp.tuning.controllers import Controller

OBJECT_BLUR_PIXELS = 2.0
OBJECT_LEVEL = 0.08  # Of the blurred image's peak.


@dataclass(frozen=True)
class Verdict:
    """On a batch of slices, still on their device.

    Attributes:
        psnr: (batch,), predicted inside the object, with the image's maximum as peak.
        misfit: (batch, signs), for `describe_misfit`.
        error_map: If asked for: (batch, height, width), the magnitude's root mean square error in the problem's units.
    """

    psnr: Tensor
    misfit: Tensor
    error_map: Tensor | None


def judge(
    batch: Calibrated, image: Tensor, finished: Tensor, rerun: tuple[Solver, Controller] | None = None
) -> Verdict:
    """Judge a solver's image, which became `finished`. With a solver and controller to `rerun`, map the error too."""
    assessment = assess(batch.problem, image)
    magnitude, error = finished.abs(), _finished_error(batch, assessment.squared_error)
    blurred = blur(magnitude, OBJECT_BLUR_PIXELS).real
    inside = blurred >= OBJECT_LEVEL * blurred.amax((1, 2), keepdim=True)
    psnr = psnr_of((error.square() * inside).sum((1, 2)) / inside.sum((1, 2)), magnitude.amax((1, 2)))
    error_map = None
    if rerun:
        error_map = _finished_error(batch, locate_error(*rerun, batch.problem, image, assessment.squared_error))
    return Verdict(psnr, assessment.misfit, error_map)


def _finished_error(batch: Calibrated, squared_error: Tensor) -> Tensor:
    """An error goes through the maps, the coils' unmixing and the framing as an image does."""
    operator = batch.problem.operator
    assert isinstance(operator, CoilOperator)
    return batch.finishing.magnitude(operator.expand(squared_error.sqrt().to(torch.complex64)))
