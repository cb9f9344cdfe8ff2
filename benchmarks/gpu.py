"""Check and time everything on a GPU, against the project's targets. The exit status is 1 if one is missed.

python benchmarks/gpu.py [--device cuda] [--slices 400] [--steps N] [--skip-tests]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from hardware import peak_rate, shares
from protocol import row, table, timed
from simulated import Simulated, embedded_images

import tfpnp
from tfpnp.agents.trainer import PolicyTraining, train_policy
from tfpnp.hardware import choose_device
from tfpnp.mri import masks


def largest_difference(device: torch.device) -> float:
    """In PSNR from the CPU, with maps and noise estimated on each."""
    rng, differences = np.random.default_rng(0), []
    for image, mask in zip(embedded_images(160), masks.MASKS.values(), strict=True):
        for coils in (1, 8):
            scan = Simulated.of(image, mask(image.shape, 4, rng, centre=20), coils, 0.01, rng)
            here, there = (scan.psnr(scan.reconstruct(maps=None, noise_std=None, device=d)) for d in ("cpu", device))
            differences.append(abs(here - there))
    return max(differences)


def slices_per_second(device: torch.device, count: int) -> float:
    rng = np.random.default_rng(0)
    mask = masks.lines((320, 320), 4, rng)
    scans = [Simulated.of(image, mask, 8, 0.01, rng) for image in embedded_images(320)]
    chosen = torch.arange(count) % len(scans)
    kspace, maps = (torch.stack([getattr(s, name) for s in scans]).to(device)[chosen] for name in ("kspace", "maps"))
    return count / timed(lambda: tfpnp.reconstruct(kspace, maps=maps, noise_std=0.01, device=device), 1)[1]


def training_seconds(device: torch.device, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        train_policy(PolicyTraining(steps=steps, device=str(device)), Path(folder))
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the command")
    parser.add_argument("--slices", type=int, default=400)
    parser.add_argument("--steps", type=int, default=PolicyTraining().steps)
    parser.add_argument("--skip-tests", action="store_true")
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    checks = [
        ("PSNR difference from the CPU (dB)", largest_difference(device), "≤", 0.05),
        ("Slices a second, 8 × 320², known maps", slices_per_second(device, arguments.slices), "≥", 200),
        (f"Seconds to train a policy for {arguments.steps} steps", training_seconds(device, arguments.steps), "≤", 30),
        ("The denoiser's share of the peak", shares(device, peak_rate(device), 8, 320, 320)[0], "≥", 0.4),
    ]
    if not arguments.skip_tests:
        status = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=Path(__file__).parents[1]).returncode
        checks.append(("Exit status of the tests", abs(status), "≤", 0))
    met = [found <= target if sign == "≤" else found >= target for _, found, sign, target in checks]
    table("Check", "Measured", "Target", "Met")
    for (name, found, sign, target), good in zip(checks, met, strict=True):
        row(name, f"{found:.3g}", f"{sign} {target}", "yes" if good else "NO")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
