"""The TFPnP paper's test set and score: real images clipped to [0, 1], with the mask and noise level told.

python benchmarks/medical7.py FOLDER [--denoiser NAME]

FOLDER holds radial_x2_sigma15.h5, and the same for ×4 and ×8, in fastMRI's single-coil layout with a 2-D `mask`.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from protocol import row, table

import tfpnp

PUBLISHED = {2: (30.28, 5), 4: (28.57, 10), 8: (26.51, 15)}  # PSNR and iterations of the authors' released policy.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--denoiser")
    arguments = parser.parse_args()
    table("Acceleration", "Zero-filled", "Published (iterations)", "TFPnP (iterations)", "Gain")
    for acceleration, (published, their_iterations) in PUBLISHED.items():
        with h5py.File(arguments.folder / f"radial_x{acceleration}_sigma15.h5") as file:
            kspace, mask, truth = (file[name][:] for name in ("kspace", "mask", "reconstruction_esc"))
        told = {"mask": mask, "noise_std": 15 / 255, "real": True, "denoiser": arguments.denoiser}
        results = [tfpnp.reconstruct(kspace[:, None], solver=solver, **told) for solver in ("zero_filled", "admm")]
        start, ours = (-10 * np.log10(((r.image.clip(0, 1) - truth) ** 2).mean((1, 2))).mean() for r in results)
        scores = [f"{published:.2f} ({their_iterations})", f"{ours:.2f} ({results[1].iterations.mean():.1f})"]
        row(f"×{acceleration}", f"{start:.2f}", *scores, f"{ours - published:+.2f}")


if __name__ == "__main__":
    main()
