"""Compare default reconstructions of radial and spiral scans with BART's, which is tuned for each case.

    python benchmarks/noncartesian.py DATA [--cases TEXT...] [--policy POLICY] [--pictures FOLDER]

docs/noncartesian.md describes the protocol. BART's images are kept in the cache folder; making them takes 20 minutes.
"""

import argparse
import time
import warnings
from itertools import chain
from pathlib import Path

import numpy as np
from noncartesian_cases import WithReference, cases_with_held_out, cases_with_reference, cropped, tuned_bart
from PIL import Image
from protocol import row, table

import tfpnp


def save_picture(path: Path, images: list[np.ndarray]) -> None:
    """Side by side, each scaled by its own brightest pixels."""
    panels = np.hstack([np.abs(image) / np.quantile(np.abs(image), 0.995) for image in images])
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * panels.clip(0, 1))).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=[""], help="only cases whose names hold one of these")
    parser.add_argument("--policy")
    parser.add_argument("--pictures", type=Path, help="a folder for each case's images: BART's, ours, the reference")
    arguments = parser.parse_args()
    warnings.simplefilter("always", RuntimeWarning)
    gains, speeds = {}, {}
    line = np.arange(-8, 8, 0.5)[:, None]
    cross = np.stack([line * [1, 0], line * [0, 1]])
    tfpnp.reconstruct(np.sinc(cross / 2).prod(-1) + 0j, trajectory=cross, policy=arguments.policy)  # Loads the weights.
    table("Case", "BART", "Its settings", "TFPnP", "Gain", "Predicted PSNR", "Iterations", "Speed-up")
    for name, case in chain(cases_with_reference(arguments.data), cases_with_held_out(arguments.data)):
        if not any(text in name for text in arguments.cases):
            continue
        shots, theirs = case.shots, tuned_bart(case)
        began = time.process_time()
        result = tfpnp.reconstruct(
            shots.kspace, trajectory=shots.trajectory, shape=shots.shape, policy=arguments.policy
        )
        speeds[name] = theirs.seconds / (time.process_time() - began)
        ours = case.score(result.image, np.ones(1) if result.maps is None else result.maps[0])
        scores = (f"{theirs.score:.2f}", theirs.settings, f"{ours:.2f}", f"{ours - theirs.score:+.2f}")
        row(name, *scores, f"{result.predicted_psnr:.1f}", result.iterations, f"{speeds[name]:.1f}")
        images = [cropped(theirs.image, shots.shape), result.image]
        if isinstance(case, WithReference):
            gains[name] = ours - theirs.score
            images.append(case.reference)
        if arguments.pictures:
            save_picture(arguments.pictures / f"{name}.png", images)
    print()
    for what, values in (("PSNR gained in dB", gains), ("Speed-up in CPU time", speeds)):
        if values:
            worst = min(values, key=values.get)
            print(f"{what}: {np.mean(list(values.values())):.2f} on average, {values[worst]:.2f} for {worst}.")


if __name__ == "__main__":
    main()
