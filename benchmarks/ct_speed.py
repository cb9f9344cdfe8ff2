"""Parallel-beam CT against DeepInverse's: the projectors' difference and speed, and a whole reconstruction.

python benchmarks/ct_speed.py

Both reconstructions are ten iterations of PnP-ADMM with the same weights, constants and start. Ours is timed through
`tfpnp.solve`, with its checks, its filtered back-projection and its predicted PSNR.
"""

from functools import partial

import numpy as np
import torch
from deepinv import optim, physics
from PIL import Image
from protocol import timed

import tfpnp
from tfpnp.denoisers import Noise, load_denoiser
from tfpnp.physics import ParallelBeam, Problem
from tfpnp.tuning.controllers import Schedule

ITERATIONS, MU, ETA = 10, 0.02, 0.08


def embedded(side: int) -> torch.Tensor:
    picture = Image.open(tfpnp.ASSETS / "images/test/abdomen_axial.png").convert("L").resize((side, side))
    return torch.from_numpy(np.array(picture) / np.max(picture)).float()[None, None]


def projectors(side: int, views: int) -> None:
    image, ours = embedded(side), ParallelBeam(side, views)
    theirs = physics.Tomography(views, side, normalize=False)
    expected = theirs.A(image)
    difference = (ours.forward(image) - expected).norm() / expected.norm()
    slow, fast = (timed(partial(normal, image), 1)[1] for normal in (theirs.A_adjoint_A, ours.normal))
    print(
        f"{side}², {views} views: differ by {difference:.2%}; AᵀA {slow:.4f} s against {fast:.4f} s: {slow / fast:.1f}×"
    )


def reconstructions(side: int, views: int) -> None:
    image, beam, network = embedded(side), ParallelBeam(side, views), load_denoiser("unet_general")
    clean = beam.forward(image)
    noise_std = 0.05 * float(clean.mean())
    sinogram = clean + noise_std * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    problem = Problem.normalised(beam, sinogram, noise_std, real=True)

    @torch.no_grad()
    def theirs(denoiser, **solving) -> torch.Tensor:
        def prior(values: torch.Tensor, sigma: float) -> torch.Tensor:
            return denoiser(values.cfloat(), Noise(torch.full((1, 1, 1, 1), sigma))).real.clamp_min(0)

        operator = physics.Tomography(views, side, normalize=False, **solving)
        stepsize = float(problem.operator.gain) ** 2 / MU
        admm = optim.ADMM(optim.L2(), optim.PnP(prior), stepsize=stepsize, sigma_denoiser=ETA, max_iter=ITERATIONS)
        start = problem.zero_filled.real
        return problem.scale * admm(sinogram / problem.scale, operator, init=(start, 0 * start))

    def ours() -> torch.Tensor:
        schedule = Schedule(ITERATIONS, mu=MU, eta=ETA)
        return tfpnp.solve(
            sinogram, ParallelBeam(side, views), noise_std, "positive", denoiser=network, policy=schedule
        ).image

    runs = {
        "TFPnP": ours,
        "DeepInverse": partial(theirs, network.precise()),
        "DeepInverse in our precision and with 5 CG steps": partial(theirs, network, solver="CG", max_iter=5),
    }
    for name, run in runs.items():
        found, seconds = timed(run, 1)
        print(
            f"{side}², {views} views, {name}: {-10 * (found - image).square().mean().log10():.2f} dB, {seconds:.2f} s"
        )


if __name__ == "__main__":
    for geometry in ((128, 30), (256, 60), (512, 180)):
        projectors(*geometry)
    reconstructions(128, 30)
