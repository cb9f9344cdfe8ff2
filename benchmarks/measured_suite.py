"""Compare default reconstructions of 26 measured cases with BART's, which is tuned for each case.

    python benchmarks/measured_suite.py DATA [--cases TEXT...] [--denoiser NAME] [--measure-bart] [--pictures FOLDER]

docs/results.md describes the folder DATA and the protocol.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from protocol import Protocol, row, table

import tfpnp


def cases(data: Path) -> Iterator[tuple[str, Protocol, np.ndarray]]:
    """Each case's name, its full scan and its undersampled k-space."""
    for name, mask in np.load(data / "suite_masks.npz").items():
        scan = name.rsplit("-", 1)[0]
        (path,) = (path for path in data.glob(f"*/{scan}.*") if path.suffix != ".hdr")
        protocol = Protocol(np.load(path)) if path.suffix == ".npy" else Protocol.read(path)
        yield name, protocol, protocol.kspace * mask


def recorded_bart(data: Path) -> dict[str, float]:
    with (data / "suite_bart.csv").open() as file:
        return {line["case"]: float(line["bart_psnr"]) for line in csv.DictReader(file)}


def measured_bart(protocol: Protocol, kspace: np.ndarray) -> float:
    """The better of one and two map sets, each with its best weight."""
    return max(protocol.tuned_bart(kspace, sets)[1] for sets in (1, 2)[: len(kspace)])


def save_picture(path: Path, reference: np.ndarray, image: np.ndarray) -> None:
    """The reference, the reconstruction, and five times their difference."""
    panels = np.hstack([reference, np.abs(image), 5 * np.abs(np.abs(image) - reference)])
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * np.clip(panels / np.quantile(reference, 0.995), 0, 1))).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=[""], help="only cases whose names hold one of these")
    parser.add_argument("--denoiser", help="a shipped one, which brings its policy")
    parser.add_argument("--measure-bart", action="store_true", help="run `bart` instead of reading its scores")
    parser.add_argument("--pictures", type=Path, help="a folder for a picture of each case")
    arguments = parser.parse_args()
    recorded, over_bart, over_zero_filled = recorded_bart(arguments.data), {}, {}
    table("Case", "Zero-filled", "BART", "TFPnP", "Gain", "Denoiser calls")
    for name, protocol, kspace in cases(arguments.data):
        if not any(text in name for text in arguments.cases):
            continue
        result = tfpnp.reconstruct(kspace, denoiser=arguments.denoiser)
        ours, plain = protocol.psnr(result.image), protocol.zero_filled(kspace)
        theirs = measured_bart(protocol, kspace) if arguments.measure_bart else recorded[name]
        over_bart[name], over_zero_filled[name] = ours - theirs, ours - plain
        row(name, f"{plain:.2f}", f"{theirs:.2f}", f"{ours:.2f}", f"{ours - theirs:+.2f}", result.denoiser_calls)
        if arguments.pictures:
            save_picture(arguments.pictures / f"{name}.png", protocol.reference, result.image)
    print()
    for rival, gains in (("BART", over_bart), ("zero-filling", over_zero_filled)):
        worst = min(gains, key=gains.get)
        print(f"Over {rival}: {np.mean(list(gains.values())):+.2f} dB on average, {gains[worst]:+.2f} for {worst}.")


if __name__ == "__main__":
    main()
