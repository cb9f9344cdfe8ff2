"""The general policy on the two families of operators that were kept out of its training.

python benchmarks/general.py TEST_IMAGES [--policy RUN]

Each image is resized to 96² and measured once by each family, with noise from 0.003 to 0.05 of its peak. `oracle` is
each image's best constant and stop within 30 iterations, found with its truth. All methods have the same denoiser.
"""

import argparse

import numpy as np
import torch
from protocol import row, table
from torch.fft import fft2, ifft2, ifftshift

import tfpnp
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.evaluation.baselines import Baselines
from tfpnp.evaluation.scoring import Method, always, score_cases
from tfpnp.evaluation.settings import Evaluation
from tfpnp.mri.masks import MASKS
from tfpnp.tuning.choice import choose_controller

CPU = torch.device("cpu")


class FourierMasks(tfpnp.Modality):
    """Some of a real image's frequencies, as a pair of functions."""

    conditions = {"mask": ["points", "lines", "radial"], "acceleration": tfpnp.LogUniform(2, 8)}

    def operator(self, shape, conditions, rng):
        mask = ifftshift(torch.from_numpy(MASKS[conditions["mask"]](shape, conditions["acceleration"], rng)))
        return lambda image: mask * fft2(image, norm="ortho"), lambda y: ifft2(mask * y, norm="ortho").real


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--policy")
    arguments = parser.parse_args()
    solver, policy = choose_controller("admm", None, arguments.policy, modality="general", domain="positive")
    settings = DataSettings(arguments.images, val_path=str(tfpnp.ASSETS / "images/validation"), size=96)

    table("Family", "Method", "PSNR", "Denoiser calls", "The policy's gain", "In the worst case")
    for family, modality in (("decimation", "super_resolve"), ("Fourier masks", FourierMasks())):
        test, validation = evaluation_sets(settings, modality=modality)
        cases = list(test.cases(len(test.items), seed=0))
        baselines = Baselines(solver, validation, Evaluation(), CPU)
        methods = [Method("the policy", solver, always(policy)), baselines.dpir(), baselines.oracle()]
        ours = None
        for method in methods:
            scores = score_cases(method, cases, CPU)
            psnr = np.array([score.psnr for score in scores])
            calls = np.mean([score.denoiser_calls for score in scores])
            ours = psnr if ours is None else ours
            gains = [f"{(ours - psnr).mean():+.2f}", f"{(ours - psnr).min():+.2f}"] if ours is not psnr else ["", ""]
            row(family, method.name, f"{psnr.mean():.2f}", f"{calls:.1f}", *gains)


if __name__ == "__main__":
    main()
