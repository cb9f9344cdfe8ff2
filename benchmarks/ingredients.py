"""Find where a simulation's lead over BART goes, by swapping in a measured scan's ingredients one after another.

    python benchmarks/ingredients.py SCAN IMAGE [--denoiser NAME]

SCAN is fully sampled. Every row has its size and noise level, and is scored as in measured_scans.py.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from protocol import Protocol, row, table
from torch import Tensor

import tfpnp
from tfpnp.data.images import read_images
from tfpnp.mri.calibration.espirit import espirit
from tfpnp.mri.simulation import coil_maps, smooth_phase
from tfpnp.physics.random import complex_noise
from tfpnp.transforms.fourier import fft, ifft, resize_centre


def stages(kspace: Tensor, image: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Coil images. The scan's combined image has its own noise, so only what it lacks of the noise is simulated."""
    rng, shape, coils = np.random.default_rng(0), tuple(kspace.shape[1:]), ifft(kspace)
    level = tfpnp.reconstruct(kspace, solver="zero_filled").noise_std
    (found,) = espirit(resize_centre(kspace, (24, 24))[None], torch.tensor([level]), shape)
    maps, ring = found.maps(shape)[0], coil_maps(shape, len(kspace), rng)
    own, noise, phase = (maps.conj() * coils).sum(0), level * complex_noise(kspace.shape, rng), smooth_phase(shape, rng)

    def seen_by(maps: Tensor, image: Tensor) -> Tensor:
        return maps * torch.where(own == 0, 0, image - (maps.conj() * noise).sum(0)) + noise

    stored = F.interpolate(image[None, None], shape, mode="bicubic", antialias=True)[0, 0]
    yield "a stored image, with simulated phase, coils and noise", ring * stored * own.abs().max() * phase + noise
    yield "the scan's magnitude", seen_by(ring, (own.abs() + 1j * level * complex_noise(shape, rng).real) * phase)
    yield "and its phase", seen_by(ring, own)
    yield "and its maps", seen_by(maps, own)
    yield "and its noise, with what the maps miss: the scan", coils


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--denoiser")
    arguments = parser.parse_args()
    kspace, image = torch.from_numpy(Protocol.read(arguments.scan).kspace), read_images(arguments.image)[0]
    table("Ingredients", "Points ×4: BART", "Gain", "Lines ×4: BART", "Gain")
    for name, coil_images in stages(kspace, torch.from_numpy(image / image.max())):
        protocol, cells = Protocol(fft(coil_images).numpy()), []
        for mask in ("points", "lines"):
            sampled = protocol.undersampled(mask, 4)
            theirs = protocol.tuned_bart(sampled)[1]
            ours = protocol.psnr(tfpnp.reconstruct(sampled, denoiser=arguments.denoiser).image)
            cells += [f"{theirs:.2f}", f"{ours - theirs:+.2f}"]
        row(name, *cells)


if __name__ == "__main__":
    main()
