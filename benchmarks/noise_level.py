"""On the measured suite: what the policy's feedback is worth, and what a wrong noise level or a transposition costs.

    python benchmarks/noise_level.py DATA IMAGES VALIDATION_IMAGES [--only NAME...]

The schedule is fitted to IMAGES under the policy's training mix, but is told true noise levels, which favours it.
"""

import argparse
from pathlib import Path

import numpy as np
from measured_suite import cases
from omegaconf import OmegaConf
from protocol import row, table

import tfpnp
from tfpnp.data.dataset import training_sets
from tfpnp.data.settings import DataSettings
from tfpnp.evaluation.fitting import fit_schedule
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule

VARIANTS = ("defaults", "fitted_schedule", "level_x10", "level_x0.1", "transposed")


def fitted_schedule(images: str, validation_images: str, iterations: int):
    mix = OmegaConf.to_container(OmegaConf.load(Path(__file__).parents[1] / "conf/data/scans.yaml"))
    training, _ = training_sets(DataSettings(**mix | {"path": images, "val_path": validation_images, "noise_error": 1}))
    return fit_schedule(choose_controller("admm", None, None)[0], training, iterations=iterations, steps=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("images")
    parser.add_argument("validation_images")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS)
    arguments = parser.parse_args()
    if "fitted_schedule" in arguments.only:
        schedule = fitted_schedule(arguments.images, arguments.validation_images, iterations=14)
    variants = {
        "defaults": lambda kspace, level: tfpnp.reconstruct(kspace, policy=Schedule(30)).image,
        "fitted_schedule": lambda kspace, level: tfpnp.reconstruct(kspace, policy=schedule).image,
        "level_x10": lambda kspace, level: tfpnp.reconstruct(kspace, noise_std=10 * level).image,
        "level_x0.1": lambda kspace, level: tfpnp.reconstruct(kspace, noise_std=level / 10).image,
        "transposed": lambda kspace, level: tfpnp.reconstruct(kspace.swapaxes(-2, -1)).image.T,
    }
    losses = {name: {} for name in arguments.only}
    for case, protocol, kspace in cases(arguments.data):
        result = tfpnp.reconstruct(kspace)
        for name, of_variant in losses.items():
            of_variant[case] = protocol.psnr(result.image) - protocol.psnr(variants[name](kspace, result.noise_std))
    table("Variant", "Mean loss (dB)", "Median", "Least", "Most", "Case with most")
    for name, of_variant in losses.items():
        values = list(of_variant.values())
        figures = (f"{summary(values):+.2f}" for summary in (np.mean, np.median, min, max))
        row(name, *figures, max(of_variant, key=of_variant.get))


if __name__ == "__main__":
    main()
