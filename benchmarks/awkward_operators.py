"""`tfpnp.solve` at its defaults on operators and images unlike those that its policy was trained on.

python benchmarks/awkward_operators.py IMAGE [--policy RUN] [--complex]

Every operator is a pair of functions. Noise is a share of the measurements' standard deviation. Cells are PSNR, with
the iterations in brackets.
"""

import argparse
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from protocol import row, table
from torch.fft import fft2, fftfreq, ifft2, ifftshift

import tfpnp
from tfpnp.evaluation.schedules import Dpir
from tfpnp.mri import masks
from tfpnp.tuning.choice import choose_controller

SIDE = 48  # Dense matrices grow with its fourth power.


def adjoint_of(forward, like):
    """By differentiation."""
    return lambda y: torch.func.vjp(forward, like)[1](y)[0]


def dense(matrix):
    def forward(x):
        return x.flatten(1) @ matrix.T.to(x.dtype)

    return forward, lambda y: (y @ matrix.to(y.dtype)).view(-1, 1, SIDE, SIDE)


def box_blur(x):
    """With zeros beyond the border."""
    return torch.complex(box_blur(x.real), box_blur(x.imag)) if x.is_complex() else F.avg_pool2d(x, 7, 1, 3)


def hologram(x):
    """The real part of a wave that has travelled some way."""
    squared = fftfreq(x.shape[2])[:, None] ** 2 + fftfreq(x.shape[3]) ** 2
    return ifft2(torch.exp(60j * squared) * fft2(x)).real


def frequencies(side: int):
    mask = ifftshift(torch.from_numpy(masks.points((side, side), 3, np.random.default_rng(0))))
    return lambda x: mask * fft2(x, norm="ortho")


def cases():
    """A name, the side, the operator or its forward map, the noise, and a change to the image."""
    pixels = SIDE**2
    gaussian = torch.randn(pixels // 4, pixels)
    graded = torch.logspace(0, -4, pixels // 2)[:, None] * torch.randn(pixels // 2, pixels)
    kept = torch.rand(96, 96) < 0.2
    same = torch.clone
    yield "Gaussian matrix, 25 %, norm 10⁶", SIDE, dense(1e4 * gaussian), 0.02, same
    yield "matrix of zeros and ones, 25 %", SIDE, dense((gaussian > 0).float()), 0.02, same
    yield "singular values over 4 decades, 50 %", SIDE, dense(graded), 0.002, same
    yield "running sums", 96, partial(torch.cumsum, dim=2), 0.01, same
    yield "hologram", 96, hologram, 0.2, same
    yield "a third of the frequencies", 96, frequencies(96), 0.02, same
    yield "box blur, no noise", 96, (box_blur, box_blur), 0, same
    yield "box blur, heavy noise", 96, (box_blur, box_blur), 1, same
    yield "box blur, negated image", 96, (box_blur, box_blur), 0.05, torch.neg
    yield "box blur, 384²", 384, (box_blur, box_blur), 0.05, same
    yield "20 % of pixels, no noise", 96, (kept.mul, kept.mul), 0, same
    yield "20 % of pixels, zero mean", 96, (kept.mul, kept.mul), 0.1, lambda x: x - x.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image")
    parser.add_argument("--policy")
    parser.add_argument("--complex", action="store_true", help="give the image a smooth phase")
    parser.add_argument("--largest", type=int, default=384, help="leave out images with a longer side")
    arguments = parser.parse_args()
    domain = "complex" if arguments.complex else "real"
    solver, policy = choose_controller("admm", None, arguments.policy, modality="general", domain=domain)
    torch.manual_seed(0)

    table("Problem", "First estimate", "`dpir`", "Policy", "Without `noise_std`")
    for name, side, operator, noise, change in cases():
        if side > arguments.largest or (arguments.complex and operator is hologram):
            continue
        picture = Image.open(arguments.image).convert("L").resize((side, side))
        truth = change(torch.from_numpy(np.array(picture) / np.float32(255))[None, None])
        if arguments.complex:
            truth = truth * torch.exp(2j * torch.linspace(-1, 1, side) ** 2)
        pair = (operator, adjoint_of(operator, truth)) if callable(operator) else operator
        clean = pair[0](truth)
        noise_std = noise * float(clean.std())
        solve = partial(
            tfpnp.solve, clean + noise_std * torch.randn_like(clean) * (2**0.5 if arguments.complex else 1), pair
        )
        results = [
            solve(noise_std, solver="zero_filled"),
            solve(noise_std, solver="hqs", denoiser=solver.denoiser, policy=Dpir()),
            *(solve(level, solver=solver, policy=policy) for level in (noise_std, None)),
        ]
        psnrs = [-10 * (result.image - truth).abs().square().mean().log10() for result in results]
        iterations = ["", "", *(f" ({result.iterations})" for result in results[2:])]
        row(name, *(f"{psnr:.1f}{count}" for psnr, count in zip(psnrs, iterations, strict=True)))


if __name__ == "__main__":
    main()
