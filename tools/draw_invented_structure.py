"""Draw the picture in docs/trust.md: python tools/draw_invented_structure.py docs/invented_structure.png"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image
from scipy import ndimage

import tfpnp
from tfpnp.mri import masks
from tfpnp.transforms.fourier import fft

SIDE, NOISE, ACCELERATIONS = 176, 0.005, (2, 6)
CENTRE, RADIUS = (143, 127), 17  # Of the circle around what is invented. Check it when the weights change.
LARGEST_ERROR = 0.2


def main(output: str) -> None:
    picture = Image.open(tfpnp.ASSETS / "images/test/abdomen_axial.png").convert("L").resize((SIDE, SIDE))
    truth, rng = np.array(picture) / np.max(picture), np.random.default_rng(0)
    full = fft(torch.from_numpy(truth + 0j)).numpy() + NOISE * rng.standard_normal((SIDE, SIDE, 2)) @ [1, 1j]
    scans = [full * masks.MASKS["lines"]((SIDE, SIDE), rate, rng, centre=10) for rate in ACCELERATIONS]
    results = [tfpnp.reconstruct(scan, uncertainty=True) for scan in scans]

    inside = ndimage.binary_fill_holes(truth > 0.08)
    rows, columns = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))

    figure = Figure(figsize=(12, 5.6), layout="constrained")
    for axes, rate, result in zip(figure.subplots(2, 4), ACCELERATIONS, results, strict=True):
        error = np.abs(np.abs(result.image) - truth)
        psnr = -10 * np.log10(np.mean(error[inside] ** 2))
        panels = {
            "Truth": (truth, "gray", 1),
            f"{rate}-fold: {psnr:.1f} dB, predicted {result.predicted_psnr:.1f}": (np.abs(result.image), "gray", 1),
            "True error": (error, "magma", LARGEST_ERROR),
            "Error map": (result.error_map, "magma", LARGEST_ERROR),
        }
        for axis, (title, (values, colours, top)) in zip(axes, panels.items(), strict=True):
            shown = axis.imshow(values, cmap=colours, vmin=0, vmax=top)
            axis.add_patch(Circle(CENTRE, RADIUS, fill=False, color="cyan"))
            axis.set(title=title, xlim=(columns[0] - 4, columns[-1] + 4), ylim=(rows[-1] + 4, rows[0] - 4))
            axis.set_axis_off()
        figure.colorbar(shown, ax=axes, shrink=0.8, label="share of the peak")
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
