"""Reconstruct a slice from 30 noisy views, and draw it beside filtered back-projection.

python examples/sparse_view_ct.py PICTURE.png
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

import tfpnp
from tfpnp.physics import ParallelBeam

picture = Image.open(tfpnp.ASSETS / "images/test/abdomen_axial.png").convert("L").resize((160, 160))
truth = torch.from_numpy(np.array(picture) / np.max(picture)).float()[None, None]

beam = ParallelBeam((160, 160), angles=30)
clean = beam.forward(truth)
noise_std = 0.02 * clean.mean().item()
sinogram = clean + noise_std * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))

result = tfpnp.solve(sinogram, beam, noise_std, domain="positive")
images = {"Filtered back-projection": beam.filtered_backprojection(sinogram), "TFPnP": result.image}

figure = Figure(figsize=(7.2, 2.25), layout="constrained")
panels = figure.subplots(1, 4)
panels[0].imshow(truth[0, 0], cmap="gray")
panels[0].set_title("Truth", size=9)
panels[1].imshow(sinogram[0, 0], cmap="gray", aspect="auto")
panels[1].set_title("Sinogram", size=9)
for panel, (name, image) in zip(panels[2:], images.items(), strict=True):
    psnr = -10 * (image.clamp(0, 1) - truth).square().mean().log10()
    panel.imshow(image[0, 0], cmap="gray", vmin=0, vmax=1)
    panel.set_title(f"{name}\n{psnr:.1f} dB", size=9)
for panel in panels:
    panel.set_axis_off()
figure.savefig(sys.argv[1])
