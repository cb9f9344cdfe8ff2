"""Check and time everything on a GPU, against the project's targets. The exit status is 1 if one is missed.

python benchmarks/gpu.py [--device cuda] [--slices 400] [--envs 256] [--steps N] [--compile] [--cuda-graphs]
    [--skip-tests]
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import torch
import torch.nn.functional as F
from hardware import peak_rate, shares
from protocol import row, table, timed
from simulated import Simulated, embedded_images

import tfpnp
import tfpnp.envs
from tfpnp.agents.trainer import PolicyTraining, train_policy
from tfpnp.data.settings import DataSettings
from tfpnp.hardware import choose_device
from tfpnp.mri import masks
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.random import complex_noise
from tfpnp.transforms.fourier import fft

ENVIRONMENT_STEPS = 48
STOP_CHANCE = 0.05


def largest_difference(device: torch.device) -> float:
    """In PSNR from the CPU, with maps and noise estimated on each."""
    rng, differences = np.random.default_rng(0), []
    for image, mask in zip(embedded_images(160), masks.MASKS.values(), strict=True):
        for coils in (1, 8):
            scan = Simulated.of(image, mask(image.shape, 4, rng, centre=20), coils, 0.01, rng)
            here, there = (scan.psnr(scan.reconstruct(maps=None, noise_std=None, device=d)) for d in ("cpu", device))
            differences.append(abs(here - there))
    return max(differences)


def folded_difference(device: torch.device) -> float:
    """From the CPU's image, relative to its norm, for a 320² slice that needs two sets of maps. Infinite with one."""
    rng = np.random.default_rng(0)
    wide = F.interpolate(embedded_images(320)[0][None, None, :, 40:280], (320, 400), mode="bilinear")[0, 0]
    coil_images = coil_maps((320, 400), 8, rng) * wide
    folded = coil_images[..., 40:360].clone()
    folded[..., :40] += coil_images[..., 360:]
    folded[..., -40:] += coil_images[..., :40]
    mask = torch.from_numpy(masks.lines((320, 320), 3, rng, centre=24))
    kspace = mask * (fft(folded) + 0.005 * complex_noise((8, 320, 320), rng))
    here, there = (tfpnp.reconstruct(kspace, device=name) for name in ("cpu", device))
    if there.map_sets != 2:
        return math.inf
    return float((here.image.abs() - there.image.abs()).norm() / here.image.norm())


def slices_per_second(device: torch.device, count: int, *, known: bool) -> float:
    """With the maps and the noise level given, or estimated."""
    rng = np.random.default_rng(0)
    mask = masks.lines((320, 320), 4, rng)
    scans = [Simulated.of(image, mask, 8, 0.01, rng) for image in embedded_images(320)]
    chosen = torch.arange(count) % len(scans)
    kspace, maps = (torch.stack([getattr(s, name) for s in scans]).to(device)[chosen] for name in ("kspace", "maps"))
    given = {"maps": maps, "noise_std": 0.01} if known else {}
    return count / timed(lambda: tfpnp.reconstruct(kspace, device=device, **given), 1)[1]


def steps_per_second(device: torch.device, count: int, **switches: bool) -> float:
    """Of `count` environments at 128² with one coil, resets included. Their episodes end at different times."""
    options = {"data": DataSettings(coils=[1]), "flat_action": True, "relative_actions": True, "device": device}
    envs = gymnasium.make_vec("tfpnp/PnP-v0", count, **options, **switches)
    envs.reset(seed=0)
    actions = torch.zeros(ENVIRONMENT_STEPS, count, 3)
    actions[..., 0] = torch.from_numpy(np.random.default_rng(0).random(actions.shape[:2]) < STOP_CHANCE)
    actions = actions.to(device)
    return count * ENVIRONMENT_STEPS / timed(lambda: [envs.step(action)[1] for action in actions], 1)[1]


def training_seconds(device: torch.device, steps: int | None, **switches: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        settings = PolicyTraining(steps=steps, device=str(device), **switches)
        return timed(lambda: train_policy(settings, Path(folder)), 0)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the command")
    parser.add_argument("--slices", type=int, default=400)
    parser.add_argument("--steps", type=int, help="of training; by default the device's")
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--cuda-graphs", action="store_true")
    parser.add_argument("--skip-tests", action="store_true")
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    switches = {"compile": arguments.compile, "cuda_graphs": arguments.cuda_graphs}
    checks = [
        ("PSNR difference from the CPU (dB)", largest_difference(device), "≤", 0.05),
        ("A folded slice's difference from the CPU", folded_difference(device), "≤", 0.01),
        ("Slices a second, 8 × 320², known maps", slices_per_second(device, arguments.slices, known=True), "≥", 200),
        ("The same with estimated maps", slices_per_second(device, arguments.slices, known=False), "≥", 10),
        ("Environment steps a second, 1 × 128²", steps_per_second(device, arguments.envs, **switches), "≥", 10_000),
        ("Seconds to train a policy", training_seconds(device, arguments.steps, **switches), "≤", 30),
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
