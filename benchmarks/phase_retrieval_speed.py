"""Phase retrieval against DeepInverse's plug-and-play, with the same weights and ten iterations of the same constants.

python benchmarks/phase_retrieval_speed.py

Our time is all of `tfpnp.solve`. DeepInverse is given our first estimate and scale, and their cost is not counted.
"""

from functools import partial

import numpy as np
import torch
from deepinv import optim, physics
from PIL import Image
from protocol import row, table, timed

import tfpnp
from tfpnp.denoisers import Denoiser, Noise, load_denoiser
from tfpnp.modalities.diffraction import with_shot_noise
from tfpnp.physics import CodedDiffraction, Domain, Problem
from tfpnp.tuning.controllers import Schedule

ITERATIONS, MU, ETA, NOISE = 10, 1.0, 0.035, 27 / 510


def deepinverse(algorithm: type, denoiser: Denoiser, problem: Problem) -> torch.Tensor:
    def prior(image: torch.Tensor, sigma: float) -> torch.Tensor:
        return problem.constrain(denoiser(problem.constrain(image), Noise(torch.full((1, 1, 1, 1), sigma))))

    model = physics.PhaseRetrieval(physics.LinearPhysics(problem.operator.forward, problem.operator.adjoint))
    # Its amplitude loss lacks our factor of a half.
    solver = algorithm(
        optim.AmplitudeLoss(), optim.PnP(prior), stepsize=0.5 / MU, sigma_denoiser=ETA, max_iter=ITERATIONS
    )
    start = problem.zero_filled
    return problem.restored(solver(problem.measurements**2, model, init=(start, 0 * start)))


def compare(side: int) -> None:
    picture = Image.open(tfpnp.ASSETS / "images/test/abdomen_axial.png").resize((side, side))
    image = torch.from_numpy(np.array(picture))[None, None] / 255
    model = CodedDiffraction(torch.exp(2j * torch.pi * torch.rand(4, side, side)))
    measured = with_shot_noise(model.forward(image), NOISE, torch.randn(1, 4, side, side))
    problem, network = (
        model.problem(measured, torch.full((1, 1, 1, 1), NOISE), Domain.positive),
        load_denoiser("unet_general"),
    )
    runs = {
        "TFPnP's ADMM": lambda: tfpnp.solve(measured, model, NOISE, policy=Schedule(ITERATIONS, mu=MU, eta=ETA)).image,
        "DeepInverse's ADMM": partial(deepinverse, optim.ADMM, network.precise(), problem),
        "the same, in our precision": partial(deepinverse, optim.ADMM, network, problem),
        "DeepInverse's proximal gradient": partial(deepinverse, optim.PGD, network.precise(), problem),
    }
    ours = None
    for name, run in runs.items():
        found, seconds = timed(run, 1)
        psnr = -10 * (found - image).square().mean().log10()
        ours = ours or seconds
        row(f"{side}²", name, f"{psnr:.2f}", f"{seconds:.2f}", f"{seconds / ours:.1f}")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    table("Image", "Method", "PSNR", "Seconds", "Times ours")
    for side in (128, 256):
        compare(side)
