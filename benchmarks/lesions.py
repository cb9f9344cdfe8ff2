"""How well a small lesion survives reconstruction, against `l1_fista` with its weight tuned for each case.

python benchmarks/lesions.py IMAGE_FOLDER [--policy FILE] [--picture FILE.png]

A disc of 13 pixels, bright or dark, goes into tissue at random. Each scan is reconstructed with and without it, with
the same noise. The contrast kept is the difference of the two inside the disc, as a share of the true difference.
The error is the root mean square within 4 pixels of its centre, as a share of the peak.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from protocol import row, table
from scipy import ndimage
from simulated import Simulated, images_in

from tfpnp.mri import masks

SIDE, IMAGES, NOISE = 128, 6, 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy")
    parser.add_argument("--picture", type=Path, help="for close-ups: the truth, ℓ1 and TFPnP from top to bottom")
    arguments = parser.parse_args()
    rng, items, close_ups = np.random.default_rng(0), images_in(arguments.folder, SIDE), []
    table("Scan", "Contrast", "Kept: ℓ1", "TFPnP", "Error: ℓ1", "TFPnP", f"TFPnP keeps more, of {IMAGES}")
    for coils, mask in product((1, 8), ("points", "lines")):
        found = {0.05: [], 0.2: []}
        for number, index in enumerate(rng.permutation(len(items))[:IMAGES]):
            image = items[index].image
            healthy = Simulated.of(image, masks.MASKS[mask]((SIDE, SIDE), 4, rng), coils, NOISE, rng)
            methods = [healthy.tuned_l1()[0], {"policy": arguments.policy}]
            without = [healthy.reconstruct(**options) for options in methods]
            y, x = rng.choice(np.argwhere(ndimage.minimum_filter(image, 7)[12:-12, 12:-12] > 0.2)) + 12
            distance = torch.hypot(torch.arange(float(SIDE))[:, None] - y, torch.arange(float(SIDE)) - x)
            for contrast, scores in found.items():
                change = contrast * (-1) ** number
                scan = replace(healthy, truth=image + change * (distance <= 2))
                images = [scan.reconstruct(**options) for options in methods]
                kept = [(a - b)[distance <= 2].mean() / change for a, b in zip(images, without, strict=True)]
                scores.append([*kept, *((a - scan.truth)[distance <= 4].square().mean().sqrt() for a in images)])
            close_ups.append(torch.cat([a[y - 12 : y + 12, x - 12 : x + 12] for a in (scan.truth, *images)]))
        for contrast, scores in found.items():
            means, wins = np.mean(scores, 0), sum(int(ours > theirs) for theirs, ours, *_ in scores)
            cells = [*(f"{mean:.2f}" for mean in means[:2]), *(f"{mean:.3f}" for mean in means[2:])]
            row(f"{coils} × {mask}", contrast, *cells, wins)
    if arguments.picture:
        Image.fromarray((255 * torch.cat(close_ups, 1).clamp(0, 1)).byte().numpy()).save(arguments.picture)


if __name__ == "__main__":
    main()
