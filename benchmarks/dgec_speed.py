"""`dgec` against its published form, with 13 probes and 20 CG steps. Both run their defaults, with no policy.

python benchmarks/dgec_speed.py IMAGE_FOLDER
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from protocol import row, table, timed
from simulated import Simulated, images_in

from tfpnp.mri import masks
from tfpnp.tuning.controllers import Schedule

ITERATIONS, IMAGES = 20, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rng, items = np.random.default_rng(0), images_in(parser.parse_args().folder, 128)
    table("Coils, 4-fold mask", "Published: PSNR", "Seconds", "`dgec`: PSNR", "Seconds", "Speed ratio")
    for coils, mask in product((1, 8), ("points", "lines")):
        found = {"dgec_published": [], "dgec": []}
        for index in rng.permutation(len(items))[:IMAGES]:
            scan = Simulated.of(items[index].image, masks.MASKS[mask]((128, 128), 4, rng), coils, 0.01, rng)
            for solver, scores in found.items():
                image, seconds = timed(partial(scan.reconstruct, solver=solver, policy=Schedule(ITERATIONS)), 0)
                scores.append([scan.psnr(image), seconds])
        slow, fast = (np.mean(scores, 0) for scores in found.values())
        row(f"{coils}, {mask}", *(f"{value:.2f}" for value in (*slow, *fast)), f"{slow[1] / fast[1]:.1f}")


if __name__ == "__main__":
    main()
