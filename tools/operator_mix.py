"""The operators that the shipped policy for real images is trained on.

PYTHONPATH=tools python train.py modality=operator_mix:OperatorMix
"""

import torch
from torch.fft import fft2, ifft2, ifftshift

import tfpnp
from tfpnp.modalities.blur import Deblur, SuperResolve
from tfpnp.modalities.holes import Inpaint
from tfpnp.mri import masks

FAMILIES = {"blur": Deblur(), "holes": Inpaint(), "decimation": SuperResolve()}


class OperatorMix(tfpnp.Modality):
    """Blur, missing pixels, decimation, or some frequencies of an image whose pixels' signs may be scrambled first."""

    domain = "real"
    conditions = {"family": ["blur", "blur", "holes", "holes", "decimation", "frequencies", "scrambled"]}

    def operator(self, shape, conditions, rng):
        family = conditions["family"]
        if family in FAMILIES:
            return FAMILIES[family].operator(shape, FAMILIES[family].mix.random(rng), rng)
        signs = torch.ones(shape) if family == "frequencies" else torch.from_numpy(rng.choice([-1, 1], shape)).float()
        mask = ifftshift(torch.from_numpy(masks.points(shape, rng.uniform(2, 10), rng)))
        return (lambda image: mask * fft2(signs * image)), (lambda y: signs * ifft2(mask * y, norm="forward").real)
