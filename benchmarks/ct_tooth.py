"""A measured scan from every sixth view, scored by how well the image predicts the other views.

python benchmarks/ct_tooth.py TOOTH.npz [--policy RUN] [--picture FILE]

TOOTH.npz is TomoPy's tooth: `counts` (181 views, 2 slices, 640 bins), `dark`, `flat` and `angles_deg`. The baselines
are tuned on the very views that they are scored on, which favours them.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from protocol import best_weight, row, table

import tfpnp
from tfpnp.physics import ParallelBeam, estimate_axis
from tfpnp.tuning.controllers import Schedule

SIDE = 592  # The circle that every view sees.
NOISE_IN_AIR = 0.008
TV_ITERATIONS, TV_MU = 60, 0.005


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--policy")
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    scan = np.load(arguments.scan)
    dark, flat = scan["dark"].mean(0), scan["flat"].mean(0)
    first_slice = -np.log((scan["counts"] - dark) / (flat - dark))[:, 0]
    sinogram, angles = torch.from_numpy(first_slice.T).float()[None, None], scan["angles_deg"]
    taken = np.arange(len(angles)) % 6 == 0
    few = sinogram[..., taken]
    axis = estimate_axis(few, angles[taken])
    beam, others, whole = (
        ParallelBeam(SIDE, some, bins=640, axis=axis) for some in (angles[taken], angles[~taken], angles)
    )

    def error(image: torch.Tensor) -> float:
        return float((others.forward(image) - sinogram[..., ~taken]).square().mean().sqrt())

    def fbp(cutoff: float) -> torch.Tensor:
        return beam.filtered_backprojection(few, cutoff)

    @cache
    def tv(weight: float) -> torch.Tensor:
        schedule = Schedule(TV_ITERATIONS, weight=weight, mu=TV_MU)
        return tfpnp.solve(few, beam, NOISE_IN_AIR, "positive", solver="tv_admm", policy=schedule).image

    cutoff = best_weight(lambda cutoff: -error(fbp(cutoff)), 0.25)
    weight = best_weight(lambda weight: -error(tv(weight)), 5e-4)
    told, untold = (
        tfpnp.solve(few, beam, level, "positive", policy=arguments.policy) for level in (NOISE_IN_AIR, None)
    )
    images = {
        "FBP": beam.filtered_backprojection(few),
        f"FBP, cutoff {cutoff:g}": fbp(cutoff),
        f"TV, weight {weight:g}": tv(weight),
        f"Policy, {told.iterations} iterations": told.image,
        f"Policy, no noise level given, {untold.iterations} iterations": untold.image,
    }
    print(f"The axis is at bin {axis:.1f}, and the noise level found is {untold.noise_std:.4f}.\n")
    table("Method", "RMS error on the other views")
    for name, image in images.items():
        row(name, f"{error(image):.4f}")
    if arguments.picture:
        draw({"FBP of all views": whole.filtered_backprojection(sinogram), **images}, arguments.picture)


def draw(images: dict[str, torch.Tensor], file: Path) -> None:
    top = next(iter(images.values())).quantile(0.999)
    figure = Figure(figsize=(15, 10), layout="constrained")
    for axes, (name, image) in zip(figure.subplots(2, 3).flat, images.items(), strict=True):
        axes.imshow(image[0, 0, 80:-80, 80:-80], cmap="gray", vmin=0, vmax=top)
        axes.set_title(name)
        axes.set_axis_off()
    figure.savefig(file)


if __name__ == "__main__":
    main()
