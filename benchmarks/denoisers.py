"""Mean PSNR of denoisers on images at 128² with white noise of 15/255: real, with a smooth phase, and rough.

python benchmarks/denoisers.py IMAGES DENOISER...
"""

import sys
from pathlib import Path

import numpy as np
import torch
from protocol import row, table
from simulated import images_in

from tfpnp.denoisers import Noise, load_denoiser
from tfpnp.mri.simulation import roughen, smooth_phase
from tfpnp.physics.random import complex_noise
from tfpnp.transforms.algebra import power

SIDE, NOISE = 128, 15 / 255


def main(path: str, *names: str) -> None:
    rng = np.random.default_rng(0)
    real = torch.stack([item.image for item in images_in(Path(path), SIDE)]).cfloat()
    smooth = torch.stack([image * smooth_phase((SIDE, SIDE), rng) for image in real])
    rough = torch.stack([roughen(image, rng) for image in smooth])
    noise = NOISE * complex_noise(real.shape, rng)
    table("Denoiser", "Real", "Smooth phase", "Rough")
    for name in names:
        denoiser, scores = load_denoiser(name), []
        for clean, noisy in ((real, real + noise.real), (smooth, smooth + noise), (rough, rough + noise)):
            denoised = denoiser(noisy[:, None], Noise(torch.full((len(noisy), 1, 1, 1), NOISE)))[:, 0]
            scores.append(f"{-10 * power(denoised - clean).mean((1, 2)).log10().mean():.2f}")
        row(name, *scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
