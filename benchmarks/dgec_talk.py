"""The comparison of Shastri et al.: D-GEC with corr+corr against PDS with a blind denoiser of the same size, on lines.

python benchmarks/dgec_talk.py TEST_IMAGES VALIDATION_IMAGES TRAINING_IMAGES RUN_FOLDER

The blind denoiser is trained into RUN_FOLDER, unless it is there already. Like `corr_corr` it starts from `unet`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from dgec_cases import HEADINGS, Cases, Comparison, lines, parser_for
from protocol import table
from torch import Tensor

from tfpnp.data.dataset import training_sets
from tfpnp.denoisers import Denoiser, Noise, load_denoiser
from tfpnp.physics.random import complex_noise
from tfpnp.solvers import make_solver
from tfpnp.solvers.base import Parameter
from tfpnp.solvers.pds import Pds
from tfpnp.training.denoiser import DenoiserTrainer
from tfpnp.training.run import run
from tfpnp.training.settings import DenoiserTraining
from tfpnp.tuning.controllers import Schedule

STEPS = 300
PDS_ITERATIONS = 80
NOISE = [0.005, 50 / 255]


class BlindTrainer(DenoiserTrainer):
    """White noise, of which the network is told nothing."""

    def _batch(self, data, count, rng) -> list[Tensor]:
        clean, _, _, draw = super()._batch(data, count, rng)
        level = torch.from_numpy(np.exp(rng.uniform(*np.log(NOISE), (count, 1, 1, 1)))).float().to(self.device)
        noise = level * complex_noise(tuple(clean.shape), rng).to(self.device)
        return [clean, clean + noise, 0 * level, draw]


class Blind(Denoiser):
    def __init__(self, network: Denoiser) -> None:
        self.network = network

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        return self.network(image, Noise(0 * noise.std))

    @property
    def identity(self) -> str:
        return f"blind-{self.network.identity}"


class BlindPds(Pds):
    """Only the step can be tuned. A factor of 2 lies between two points of the search."""

    parameters = (Parameter("step", 2**-6, 2**10, default=4.0), Pds.parameters[1])
    searched = ("step",)


def trained_blind(training: str, validation: str, folder: Path) -> Blind:
    settings = DenoiserTraining(
        steps=STEPS, validate_every=STEPS, denoiser="unet", learning_rate=3e-4, validation_cases=8
    )
    data = replace(settings.data, path=training, val_path=validation, real_share=0.0)
    settings = replace(settings, data=data, weight_decay=0.0)
    folder.mkdir(parents=True, exist_ok=True)
    run(BlindTrainer(settings, *training_sets(data)), settings, folder)
    return Blind(load_denoiser(folder))


def denoising_psnr(denoiser: Denoiser, cases: Cases) -> float:
    """With white noise of 15/255."""
    clean = torch.cat([case.example.exact / case.example.peak for case in cases.test])
    std = torch.full((len(clean), 1, 1, 1), 15 / 255)
    denoised = denoiser(clean + std * complex_noise(tuple(clean.shape), np.random.default_rng(0)), Noise(std))
    return float(-10 * (denoised - clean).abs().square().mean((1, 2, 3)).log10().mean())


def main() -> None:
    parser = parser_for(__doc__, cases=12, size=96)
    parser.add_argument("training", help="a folder of images to train on")
    parser.add_argument("run", type=Path)
    arguments = parser.parse_args()
    pds = BlindPds(trained_blind(arguments.training, arguments.validation, arguments.run))
    steady = make_solver("dgec", "corr_corr")
    guarded = steady.changed(scheme="guarded", probes=True, flips=False, cg_steps=20)
    table(*HEADINGS)
    for acceleration in (4, 8):
        cases = Cases.of(arguments, validation_cases=2, **lines(acceleration))
        comparison = Comparison(cases)
        comparison.add(f"×{acceleration}: D-GEC at its defaults", steady, Schedule(steady.iterations))
        comparison.add(f"×{acceleration}: D-GEC, guarded", guarded, cases.tuned(guarded, 20, start=(12,)))
        comparison.add(f"×{acceleration}: blind PDS", pds, cases.tuned(pds, PDS_ITERATIONS))
    blind, told = (denoising_psnr(solver.denoiser, cases) for solver in (pds, steady))
    print(f"\nOn white noise of 15/255 the blind denoiser has {blind:.2f} dB, and corr_corr {told:.2f}.")


if __name__ == "__main__":
    main()
