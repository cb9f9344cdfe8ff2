"""Compare default reconstructions of fully sampled scans with BART's, its weight tuned for each case.

    python benchmarks/measured_scans.py SCAN... [--solver NAME] [--denoiser NAME] [--policy FILE]

Needs `bart` on the PATH. docs/results.md describes the protocol.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from protocol import CASES, Bart, Protocol, root_sum_of_squares, row, table

import tfpnp
from tfpnp.mri.calibration.coils import mix, whitening
from tfpnp.mri.calibration.noise import estimate_covariance
from tfpnp.mri.io import cfl
from tfpnp.physics.random import complex_noise
from tfpnp.transforms.fourier import fft, resize_centre


def ceiling(protocol: Protocol, sampled: np.ndarray) -> float:
    """No method can know the reference's noise where nothing was measured, so score a fresh draw of that noise."""
    kspace = torch.from_numpy(protocol.kspace)[None]
    everything = torch.ones(kspace.shape[2:], dtype=torch.bool)
    _, colouring, level = whitening(estimate_covariance(kspace, everything, resize_centre(kspace, (24, 24))))
    noise = level * mix(colouring, complex_noise(kspace.shape, np.random.default_rng(0)))
    return protocol.psnr(root_sum_of_squares(protocol.kspace + (sampled == 0) * noise[0].numpy()))


def bart_with_samples_put_back(protocol: Protocol, sampled: np.ndarray, weight: float) -> float:
    """BART has no last data step. This gives it the one that favours it most here: every measured sample, whole."""
    bart = Bart(sampled)
    maps = cfl.cfl_array(bart.folder / "maps.cfl").whole().squeeze()
    maps = np.moveaxis(maps, maps.shape.index(len(sampled)), 0)
    predicted = fft(torch.from_numpy(maps * bart.pics(weight)[0])).numpy()
    predicted *= np.exp(1j * np.angle(np.vdot(predicted, sampled)))  # BART's FFT has another sign at some sizes.
    return protocol.psnr(root_sum_of_squares(np.where(sampled == 0, predicted, sampled)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--solver", default="admm")
    parser.add_argument("--denoiser")
    parser.add_argument("--policy")
    options = vars(parser.parse_args())
    table(
        "Scan",
        "Mask",
        "Zero-filled",
        "BART (weight)",
        "TFPnP",
        "Gain",
        "Iterations",
        "BART, samples put back",
        "Ceiling",
    )
    gains = []
    for path in options.pop("scans"):
        protocol = Protocol.read(path)
        for name, acceleration in CASES:
            kspace = protocol.undersampled(name, acceleration)
            (weight, theirs), result = protocol.tuned_bart(kspace), tfpnp.reconstruct(kspace, **options)
            ours, put_back = protocol.psnr(result.image), bart_with_samples_put_back(protocol, kspace, weight)
            best = ceiling(protocol, kspace)
            gains.append([ours - theirs, ours - put_back, best - theirs])
            case = [path.stem, f"{name} ×{acceleration}", f"{protocol.zero_filled(kspace):.2f}"]
            scores = [f"{theirs:.2f} ({weight:g})", f"{ours:.2f}", f"{ours - theirs:+.2f}", result.iterations]
            row(*case, *scores, f"{put_back:.2f}", f"{best:.1f}")
    gain, over_put_back, room = np.mean(gains, 0)
    print(f"\nMean gain {gain:+.2f} dB, and {over_put_back:+.2f} with samples put back. The ceiling is {room:+.1f}.")


if __name__ == "__main__":
    main()
