"""A measurement model of your own trains, evaluates and gets a report, with `wedge` and `axis` as columns.

PYTHONPATH=examples python train.py modality=own_modality:MissingWedge hydra.run.dir=outputs/wedge
PYTHONPATH=examples python evaluate.py modality=own_modality:MissingWedge policy=outputs/wedge
"""

import math

import torch
from torch.fft import fft2, fftfreq, ifft2

import tfpnp


class MissingWedge(tfpnp.Modality):
    """As in electron tomography, a double wedge of frequencies, `wedge` degrees wide, is not measured."""

    conditions = {"wedge": tfpnp.Uniform(20, 70), "axis": ["rows", "columns"]}

    def operator(self, shape, conditions, rng):
        along, across = torch.meshgrid(fftfreq(shape[0]), fftfreq(shape[1]), indexing="ij")
        if conditions["axis"] == "columns":
            along, across = across, along
        measured = across.abs() >= math.tan(math.radians(conditions["wedge"] / 2)) * along.abs()

        def forward(image):
            return measured * fft2(image, norm="ortho")

        def adjoint(spectrum):
            return ifft2(measured * spectrum, norm="ortho").real

        return forward, adjoint
