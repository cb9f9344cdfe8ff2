"""Sparse-view CT in the setting of the original TFPnP: 128², 30 views from 0° to 179°, and three noise levels.

python benchmarks/ct.py TEST.npz VALIDATION_IMAGES [--policy RUN] [--keep FOLDER]

TEST.npz holds `images`, (count, 128, 128) uint8. Every baseline is tuned on the validation images, and every method is
told the noise level and that images lie in [0, 1].
"""

import argparse
import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from protocol import best_weight, row, table
from simulated import images_in

from tfpnp.data.examples import Examples, RealPart, in_batches, psnr
from tfpnp.evaluation.baselines import dpir
from tfpnp.evaluation.tuner import Tuner
from tfpnp.physics import ParallelBeam, Problem
from tfpnp.solvers import make_solver
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

BEAM = ParallelBeam(128, np.linspace(0, 179, 30))
LEVELS = (0.05, 0.075, 0.1)  # Of the sinogram's mean.
VALIDATION_IMAGES = 6
CPU = torch.device("cpu")
TV = make_solver("tv_admm", "tv")
TV_ITERATIONS, TV_MU = 30, 0.04  # Its PSNR has settled by then.


def measured(images, level: float) -> list[Examples]:
    generator, examples = torch.Generator().manual_seed(round(1000 * level)), []
    for image in images:
        clean = BEAM.forward(image[None, None])
        noise_std = level * clean.mean()
        noisy = clean + noise_std * torch.randn(clean.shape, generator=generator)
        problem = Problem.normalised(BEAM, noisy, noise_std, domain="unit")
        peak = 1 / problem.scale.flatten()
        examples.append(Examples(problem, peak * image[None], peak, RealPart()))
    return examples


def scores(examples: list[Examples], solver, controller) -> tuple[np.ndarray, float]:
    """Each PSNR, and the mean of the denoiser calls."""
    psnrs, iterations = [], []
    for _, batch in in_batches(examples, CPU):
        solution = solve(solver, batch.problem, controller)
        psnrs += batch.psnr(solution.image).tolist()
        iterations += solution.iterations.tolist()
    return np.array(psnrs), np.mean(iterations) * solver.denoiser_calls


def fbp(examples: list[Examples], cutoff: float | None) -> tuple[np.ndarray, float]:
    psnrs = []
    for one in examples:
        sinogram = one.problem.measurements / one.problem.operator.gain
        image = one.problem.constrain(BEAM.filtered_backprojection(sinogram, cutoff))
        psnrs.append(psnr(image[:, 0], one.truth, one.peak).item())
    return np.array(psnrs), 0


def tv(examples: list[Examples], weight: float) -> tuple[np.ndarray, float]:
    return scores(examples, TV, Schedule(TV_ITERATIONS, weight=weight, mu=TV_MU))


def tuned(method, validation: list[Examples], start: float) -> float:
    """On a grid of factors of √2."""
    return best_weight(lambda square: method(validation, square**0.5)[0].mean(), start**2) ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path)
    parser.add_argument("validation", type=Path)
    parser.add_argument("--policy")
    parser.add_argument("--keep", type=Path, help="a folder in which the baselines' scores are kept for the next run")
    arguments = parser.parse_args()
    images = torch.from_numpy(np.load(arguments.test)["images"]) / 255
    items = images_in(arguments.validation, 128)
    validation = [items[i].image for i in np.linspace(0, len(items) - 1, VALIDATION_IMAGES, dtype=int)]
    solver, policy = choose_controller("admm", None, arguments.policy, modality="ct", domain="unit")

    # The defaults follow the noise level, so one pair of multipliers serves all three.
    mixed = [measured([image], LEVELS[number % 3])[0] for number, image in enumerate(validation)]

    @cache
    def tuned_defaults():
        controller = Tuner(solver, mixed, CPU, screened=3).defaults(solver.iterations)
        print(f"tuned_defaults: {controller}", file=sys.stderr)
        return controller

    methods = {
        "FBP": lambda test, _: fbp(test, None),
        "FBP, tuned window": lambda test, seen: fbp(test, tuned(fbp, seen, 0.5)),
        "TV, tuned": lambda test, seen: tv(test, tuned(tv, seen, 1.4e-3)),
        "dpir": lambda test, _: scores(test, dpir(solver).solver, dpir(solver).controller(None)),
        "tuned_defaults": lambda test, _: scores(test, solver, tuned_defaults()),
    }
    table("Noise", "Method", "PSNR", "Denoiser calls", "The policy's gain", "In the worst case")
    for level in LEVELS:
        test, seen = measured(images, level), measured(validation, level)
        ours, our_calls = scores(test, solver, policy)
        for name, method in methods.items():
            theirs, calls = kept(arguments.keep, f"{name} {level}", method, test, seen)
            gain = ours - theirs
            row(
                f"{level:.1%}",
                name,
                f"{theirs.mean():.2f}",
                f"{calls:.0f}",
                f"{gain.mean():+.2f}",
                f"{gain.min():+.2f}",
            )
        row(f"{level:.1%}", "the policy", f"{ours.mean():.2f}", f"{our_calls:.1f}", "", "")


def kept(folder: Path | None, name: str, method, *inputs) -> tuple[np.ndarray, float]:
    if folder is None:
        return method(*inputs)
    file = folder / f"{name}.npz"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(file, *method(*inputs))
    return tuple(np.load(file).values())


if __name__ == "__main__":
    main()
