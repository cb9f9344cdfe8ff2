"""One slice from k-space to image, against whichever of BART, SigPy and DeepInverse are installed.

python benchmarks/peers.py FULLY_SAMPLED_SCAN [--mask points]

Times include calibration and leave out tuning and Python's start-up. The score is that of measured_suite.py.
"""

import argparse
import shutil
from bisect import bisect_left
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from protocol import Bart, Protocol, best_weight, row, table, timed

import tfpnp
from tfpnp.denoisers import Noise
from tfpnp.hardware import choose_device, convolution_dtype
from tfpnp.mri.calibration.checks import measure
from tfpnp.mri.calibration.pipeline import calibrate
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.shipped import shipped_policy

LEVEL = 0.05  # dB. A PSNR this close to another counts as reaching it, for BART only.
CPU = choose_device("cpu")


def bart(protocol: Protocol, kspace: np.ndarray):
    weight, best = protocol.tuned_bart(kspace)
    ours = partial(tfpnp.reconstruct, kspace)
    yield "BART, 100 iterations", lambda: Bart(kspace).pics(weight)[0], lambda: ours().image
    if convolution_dtype(CPU) is not torch.float32:
        in_float32 = partial(ours, denoiser=shipped_policy("admm").denoiser.precise())
        yield "the same, ours in float32", lambda: Bart(kspace).pics(weight)[0], lambda: in_float32().image
    better = partial(ours, denoiser="unet_scans")
    yield "the same, ours with `unet_scans`", lambda: Bart(kspace).pics(weight)[0], lambda: better().image

    tuning = Bart(kspace)
    psnr = cache(lambda iterations, weight: protocol.psnr(tuning.pics(weight, iterations)[0]))
    weight_for = cache(lambda iterations: best_weight(partial(psnr, iterations), weight))
    counts = range(5, 101, 5)
    theirs = counts[bisect_left(counts, best - LEVEL, hi=len(counts) - 1, key=lambda n: psnr(n, weight_for(n)))]
    policy = shipped_policy("admm")
    for iterations in range(1, policy.rules.max_iterations + 1):
        policy.max_iterations = iterations
        if protocol.psnr(ours(policy=policy).image) >= best:
            break
    name = f"BART's best PSNR: {theirs} iterations against {policy.max_iterations}"
    yield name, lambda: Bart(kspace).pics(weight_for(theirs), theirs)[0], lambda: ours(policy=policy).image


def sigpy(protocol: Protocol, kspace: np.ndarray):
    from sigpy.mri import app

    unit = protocol.reference.max()

    def maps() -> np.ndarray:
        return app.EspiritCalib(kspace / unit, calib_width=21, show_pbar=False).run()

    def image(maps: np.ndarray, weight: float) -> np.ndarray:
        return unit * app.L1WaveletRecon(kspace / unit, maps, weight, show_pbar=False).run()

    known = maps()
    weight = best_weight(lambda weight: protocol.psnr(image(known, weight)), 5e-4)
    yield "SigPy, 100 iterations", lambda: image(maps(), weight), lambda: tfpnp.reconstruct(kspace).image


def deepinverse(protocol: Protocol, kspace: np.ndarray):
    """Both get our maps and default network, and ten iterations of the same constants. Calibration is not timed."""
    from deepinv import optim, physics

    measured, unit = measure(kspace, CPU)
    (found,) = calibrate(measured)
    problem, mu, eta = found.problem, 0.05, 0.035
    solver, _ = choose_controller("admm", None, None)

    def finished(image: torch.Tensor) -> np.ndarray:
        return (found.finishing.image(problem, image) * problem.scale[0] * unit)[0].numpy()

    def parts(values: torch.Tensor) -> torch.Tensor:
        return torch.stack([values.real, values.imag], 1)

    def theirs(denoiser, **solving) -> np.ndarray:
        def prior(image: torch.Tensor, sigma: float) -> torch.Tensor:
            return parts(
                denoiser(torch.complex(image[:, :1], image[:, 1:]), Noise(torch.full((1, 1, 1, 1), sigma)))[:, 0]
            )

        operator = physics.MultiCoilMRI(measured.mask.float(), problem.operator.maps[:, 0], **solving)
        admm = optim.ADMM(optim.L2(), optim.PnP(prior), stepsize=1 / mu, sigma_denoiser=eta, max_iter=10)
        start = parts(problem.backprojection[:, 0])
        image = admm(parts(problem.measurements), operator, init=(start, 0 * start))
        return finished(torch.complex(image[:, :1], image[:, 1:]))

    def ours(steps: int) -> np.ndarray:
        return finished(solve(solver.changed(flips=False, cg_steps=steps), problem, Schedule(10, mu=mu, eta=eta)).image)

    yield "DeepInverse's PnP-ADMM, against 6 CG steps", partial(theirs, solver.denoiser.precise()), partial(ours, 6)
    for steps in (6, solver.cg_steps):
        alike = partial(theirs, solver.denoiser, solver="CG", max_iter=steps)
        yield f"the same in our precision, both with {steps} CG steps", alike, partial(ours, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--mask", choices=["lines", "points"], default="lines", help="4-fold")
    arguments = parser.parse_args()
    protocol = Protocol.read(arguments.scan)
    peers = {bart: shutil.which("bart"), sigpy: find_spec("sigpy"), deepinverse: find_spec("deepinv")}
    table("Peer", "PSNR", "Seconds", "TFPnP's PSNR", "Seconds", "Speed ratio")
    for peer in filter(peers.get, peers):
        for name, *runs in peer(protocol, protocol.undersampled(arguments.mask, 4)):
            (their_image, slow), (image, fast) = timed(runs[0], 2), timed(runs[1])
            scores = [f"{protocol.psnr(their_image):.2f}", f"{slow:.2f}", f"{protocol.psnr(image):.2f}"]
            row(name, *scores, f"{fast:.2f}", f"{slow / fast:.1f}")
    if missing := [peer.__name__ for peer, installed in peers.items() if not installed]:
        print(f"\nNot installed: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
