"""The shipped policy outside its training range, against `l1_fista` with its weight tuned for each case.

python benchmarks/robustness.py IMAGE_FOLDER [--policy FILE]

Unless a row says otherwise it has images of the folder at 128², 4-fold points, noise of 0.01, and one and eight coils.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from protocol import row, table
from simulated import Simulated, images_in

from tfpnp import ASSETS
from tfpnp.mri import masks
from tfpnp.transforms.fourier import central


def spiral(shape: tuple[int, int], acceleration: float, rng: Generator) -> np.ndarray:
    """Arms that widen outwards, drawn on the grid."""
    rows, columns = np.meshgrid(*(np.arange(side) - side // 2 for side in shape), indexing="ij")
    radius = np.hypot(rows, columns)
    position = (4 * np.sqrt(radius) + 3 * np.arctan2(rows, columns) / (2 * np.pi) + rng.random()) % 1 * (radius + 1)
    return position <= np.quantile(position, 1 / acceleration)


def uniform(shape: tuple[int, int], acceleration: float, rng: Generator) -> np.ndarray:
    mask = rng.random(shape) < 1 / acceleration
    mask[tuple(central(side, 12) for side in shape)] = True
    return mask


def grid(shape: tuple[int, int], acceleration: float, rng: Generator) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[:: round(acceleration**0.5), :: round(acceleration**0.5)] = True
    mask[tuple(central(side, 20) for side in shape)] = True
    return mask


ROWS = {
    "spiral mask": {"mask": spiral},
    "uniform random points": {"mask": uniform},
    "2 × 2 grid": {"mask": grid},
    "16-fold points": {"acceleration": 16},
    "abdomen, points": {"folder": ASSETS / "images/test/abdomen_axial.png"},
    "abdomen, lines": {"folder": ASSETS / "images/test/abdomen_axial.png", "mask": masks.lines},
    "no noise": {"noise": 0.0},
    "noise 0.1": {"noise": 0.1},
    "noise 0.2": {"noise": 0.2},
    "told half the noise": {"told": 0.5},
    "told twice the noise": {"told": 2.0},
    "noise 0.04, told half": {"noise": 0.04, "told": 0.5},
    "noise 0.04, told twice": {"noise": 0.04, "told": 2.0},
    "2 and 32 coils": {"coils": (2, 32)},
    "96²": {"side": 96},
    "640², one coil": {"side": 640, "coils": (1,), "count": 1},
    "one coil, 5-fold points": {"acceleration": 5, "coils": (1,), "count": 20},
}


def gains(policy, folder, mask=masks.points, acceleration=4, noise=0.01, told=1.0, coils=(1, 8), side=128, count=4):
    rng, items = np.random.default_rng(0), images_in(folder, side)
    for number, index in enumerate(np.resize(rng.permutation(len(items)), count)):
        sampled = mask((side, side), acceleration, rng)
        scan = Simulated.of(items[index].image, sampled, coils[number % len(coils)], noise, rng)
        yield scan.psnr(scan.reconstruct(noise_std=told * noise, policy=policy)) - scan.tuned_l1()[1]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy")
    arguments = vars(parser.parse_args())
    table("Conditions", "Cases", "Mean gain (dB)", "Least gain")
    for name, changes in ROWS.items():
        found = list(gains(**arguments | changes))
        row(name, len(found), f"{np.mean(found):+.2f}", f"{min(found):+.2f}")


if __name__ == "__main__":
    main()
