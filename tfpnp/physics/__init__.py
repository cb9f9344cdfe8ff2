"""Measurement models: operators, and the data terms that solvers see.

Images are (batch, planes, height, width), where planes are map sets, colours or frames. Solvers hold them as complex
tensors even when they are real. Measurements have the batch first, and any shape after it. A number for each sample
has shape (batch, 1, 1, 1).
"""

from tfpnp.physics.blur import Blur
from tfpnp.physics.checks import check_operator
from tfpnp.physics.diffraction import CodedDiffraction
from tfpnp.physics.holes import Holes
from tfpnp.physics.nonlinear import NonlinearModel
from tfpnp.physics.operators import Operator
from tfpnp.physics.parallel_beam import ParallelBeam
from tfpnp.physics.photons import SinglePhoton
from tfpnp.physics.problem import Domain, Problem
from tfpnp.physics.sinograms import estimate_axis

__all__ = [
    "Blur",
    "CodedDiffraction",
    "Domain",
    "Holes",
    "NonlinearModel",
    "Operator",
    "ParallelBeam",
    "Problem",
    "SinglePhoton",
    "check_operator",
    "estimate_axis",
]
