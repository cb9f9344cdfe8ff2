"""The figures of docs/phase_retrieval.md and docs/single_photon.md.

python benchmarks/nonlinear.py phase_retrieval PRDEEP12.npz VALIDATION_FOLDER
python benchmarks/nonlinear.py single_photon SET12.npz VALIDATION_FOLDER

The first file holds 8-bit `images` (count, H, W) and `mask_phase` (4, H, W); the second, 8-bit images by name.
The baselines are tuned on photographs of the folder, and every method is run through `tfpnp.solve`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from protocol import row, table
from scipy.optimize import minimize

import tfpnp
from tfpnp import batches
from tfpnp.data.dataset import Dataset, load_items
from tfpnp.data.examples import Examples
from tfpnp.data.modality import make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.evaluation.tuner import Tuner
from tfpnp.modalities.diffraction import with_shot_noise
from tfpnp.physics import CodedDiffraction, SinglePhoton
from tfpnp.solvers import Solver
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

ALPHAS = (9, 27, 81)
CELLS = (4, 6, 8)
VALIDATION_CASES = 6
CONSTANT_ITERATIONS = 12
HEADINGS = ("Method", "PSNR", "Denoiser calls", "Policy's gain", "Least gain")


def tuned_constant(name: str, folder: Path, size: int, conditions: dict) -> dict:
    """The options of `tfpnp.solve` for the constants and the stop that are best on the validation images."""
    solver, _ = choose_controller("admm", None, None, modality=name, domain="positive")
    modality = make_modality(name, DataSettings(size=size, conditions=conditions))
    examples = [case.example for case in Dataset(load_items(folder, modality), modality).cases(VALIDATION_CASES)]
    tuner = Tuner(solver, examples, torch.device("cpu"), screened=VALIDATION_CASES // 2)
    one_call = Schedule(1, mu=1, eta=np.mean([example.problem.noise_std.item() for example in examples]))
    refined = [
        refine(solver, batches.join(examples), start) for start in (tuner.constant(CONSTANT_ITERATIONS), one_call)
    ]
    return {"policy": max(refined, key=lambda pair: pair[0])[1]}


def refine(solver: Solver, examples: Examples, start: Schedule) -> tuple[float, Schedule]:
    """The best PSNR and constant near one, by Nelder and Mead's method. The tuner's steps can miss the peak."""

    def schedule(logs: np.ndarray) -> Schedule:
        return Schedule(start.max_iterations, mu=np.exp(logs[0]), eta=np.exp(logs[1]))

    def loss(logs: np.ndarray) -> float:
        return -examples.psnr(solve(solver, examples.problem, schedule(logs)).image).mean().item()

    first = np.log([start.values["mu"][0], start.values["eta"][0]])
    simplex = first + np.array([[0, 0], [0.5, 0], [0, 0.2]])
    found = minimize(loss, first, method="Nelder-Mead", options={"initial_simplex": simplex, "maxfev": 20})
    return -found.fun, schedule(found.x)


def compare(level: int, images: Sequence, measurements: Sequence, model, methods: dict[str, dict]) -> None:
    """A row for each method, of which the first is the policy. Images are clipped to [0, 1], and the peak is 1."""
    policy = None
    for name, options in methods.items():
        results = [tfpnp.solve(measured[None], model, **options) for measured in measurements]
        errors = [
            (result.image[0].clamp(0, 1) - image).square().mean() for result, image in zip(results, images, strict=True)
        ]
        psnr = -10 * np.log10(errors)
        policy = psnr if policy is None else policy
        calls, gain = np.mean([result.denoiser_calls for result in results]), policy - psnr
        row(level, name, f"{psnr.mean():.2f}", f"{calls:.1f}", f"{gain.mean():+.2f}", f"{gain.min():+.2f}")


def phase_retrieval(file: np.lib.npyio.NpzFile, folder: Path) -> None:
    images = torch.from_numpy(file["images"])[:, None] / 255
    model = CodedDiffraction(np.exp(1j * file["mask_phase"]).astype(np.complex64))
    clean = model.forward(images)
    table("α", *HEADINGS)
    for alpha in ALPHAS:
        told = {"noise_std": alpha / 510}
        tuning = ("phase_retrieval", folder, 96, {"noise": told["noise_std"]})
        methods = {
            "policy": told,
            "policy, noise level not given": {},
            "policy, domain unit": told | {"domain": "unit"},
            "tuned constant": told | tuned_constant(*tuning),
            "projections": {"solver": "zero_filled"},
        }
        normal = torch.randn(clean.shape, generator=torch.Generator().manual_seed(alpha))
        compare(alpha, images, with_shot_noise(clean, told["noise_std"], normal), model, methods)


def single_photon(file: np.lib.npyio.NpzFile, folder: Path) -> None:
    images = [torch.from_numpy(image)[None] / 255 for image in file.values()]
    for_all = tuned_constant("single_photon", folder, 128, {})
    table("Cells", *HEADINGS)
    for cells in CELLS:
        tuning = ("single_photon", folder, 128, {"cells": cells})
        methods = {
            "policy": {},
            "constant tuned for all three": for_all,
            "constant tuned for these cells": tuned_constant(*tuning),
            "each pixel alone": {"solver": "zero_filled"},
        }
        rng = np.random.default_rng(cells)
        counts = [torch.from_numpy(rng.binomial(cells**2, -np.expm1(-image.numpy()))) for image in images]
        compare(cells, images, counts, SinglePhoton(cells), methods)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (phase_retrieval, single_photon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("file", type=Path)
    parser.add_argument("validation", type=Path)
    arguments = parser.parse_args()
    tasks[arguments.task](np.load(arguments.file), arguments.validation)
