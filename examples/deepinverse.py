"""Reconstruct with one of DeepInverse's denoisers: pip install deepinv.

python examples/deepinverse.py KSPACE.npy
"""

import sys

import deepinv
import numpy as np

import tfpnp
from tfpnp.denoisers import ModuleDenoiser

# DRUNet was trained on grey images in [0, 1]. DeepInverse downloads its weights on first use.
denoiser = ModuleDenoiser(deepinv.models.DRUNet(in_channels=1, out_channels=1), channels=1, offset=True)
result = tfpnp.reconstruct(np.load(sys.argv[1]), denoiser=denoiser)
print(f"{result.image.shape} in {result.iterations} iterations")
