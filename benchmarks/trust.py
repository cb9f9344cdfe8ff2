"""Check the predicted PSNR, the warnings, the error map and adaptation on measured scans.

    python benchmarks/trust.py DATA [--only CHECK...] [--cases TEXT...]

docs/results.md describes the folder DATA, and docs/trust.md the methods.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from measured_suite import cases
from protocol import row, table
from scipy import ndimage, stats

import tfpnp
from tfpnp.errors import InputError
from tfpnp.mri import slices
from tfpnp.mri.volumes import FileOptions, FileReconstructor
from tfpnp.trust import assessment
from tfpnp.trust.misfit import SIGNS, MisfitWarning

TRIALS = 10
MOVED_SHARE, SHIFT_PIXELS = 1 / 3, 2.0
SIGN_HEADINGS = [f"{name} (limit {sign[0]:g})" for name, sign in zip(("Spike", "Lines", "Energy"), SIGNS, strict=True)]


@contextmanager
def watching(module, name: str) -> Iterator[list]:
    """The result and the CPU seconds of each call of a module's function."""
    function, calls = getattr(module, name), []

    def watched(*arguments):
        began = time.process_time()
        result = function(*arguments)
        calls.append((result, time.process_time() - began))
        return result

    with mock.patch.object(module, name, watched):
        yield calls


def with_signs(function: Callable, *arguments) -> tuple[object, bool, list[str]]:
    """The function's result, whether it warned of a misfit, and the highest value of each sign."""
    with warnings.catch_warnings(record=True) as caught, watching(assessment, "measure_misfit") as calls:
        warnings.simplefilter("always", MisfitWarning)
        result = function(*arguments)
    highest = np.concatenate([values.cpu().numpy() for values, _ in calls]).max(0).clip(0)
    return result, any(one.category is MisfitWarning for one in caught), [f"{value:.3g}" for value in highest]


def psnr(suite: list, data: Path) -> str:
    """Also counts the warnings on these clean cases."""
    table("Case", "PSNR", "Predicted", "Difference", *SIGN_HEADINGS, "Warns")
    misses, alarms = {}, 0
    for name, protocol, kspace in suite:
        result, warned, signs = with_signs(tfpnp.reconstruct, kspace)
        true = protocol.psnr(result.image)
        misses[name], alarms = abs(result.predicted_psnr - true), alarms + warned
        row(name, f"{true:.2f}", f"{result.predicted_psnr:.2f}", f"{result.predicted_psnr - true:+.2f}", *signs, warned)
    worst = max(misses, key=misses.get)
    median = np.median(list(misses.values()))
    return f"Off by {median:.2f} dB in the median, and {misses[worst]:.2f} for {worst}; {alarms} cases warn."


def files(suite: list, data: Path) -> str:
    table("File", *SIGN_HEADINGS, "Warns")
    reconstruct, alarms = FileReconstructor(FileOptions(overwrite=True)), []
    for path in sorted(path for folder in ("scans", "native") for path in data.glob(f"{folder}/*")):
        if path.suffix == ".hdr":
            continue
        try:
            with tempfile.TemporaryDirectory() as folder:
                _, warned, signs = with_signs(reconstruct, path, Path(folder, "image.npy"))
        except InputError:
            row(path.name, *[""] * len(SIGNS), "refused")
            continue
        alarms.append(warned)
        row(path.name, *signs, warned)
    return f"{sum(alarms)} of {len(alarms)} files warn."


def with_spike(kspace: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Half the peak, with a random phase in each coil, at any one sample."""
    position = rng.choice(np.argwhere(kspace[0] != 0))
    spiked = kspace.copy()
    spiked[:, *position] += np.abs(kspace).max() / 2 * np.exp(2j * np.pi * rng.random(len(kspace)))
    return spiked


def with_motion(kspace: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random third of the lines see the object shifted, all in one random direction."""
    rows, columns = (np.fft.fftshift(np.fft.fftfreq(side)) for side in kspace.shape[1:])
    angle, moved = rng.uniform(0, 2 * np.pi), rng.random(len(columns)) < MOVED_SHARE
    cycles = SHIFT_PIXELS * moved * (np.cos(angle) * rows[:, None] + np.sin(angle) * columns)
    return (kspace * np.exp(-2j * np.pi * cycles)).astype(np.complex64)


def count_warnings(suite: list, spoil: Callable) -> str:
    table("Case", "PSNR", "Predicted", *SIGN_HEADINGS, "Warns")
    rng, counts = np.random.default_rng(0), []
    for coils, several in (("several coils", True), ("one coil", False)):
        group, alarms = [case for case in suite if (len(case[2]) > 1) == several], 0
        if not group:
            continue
        for index in np.resize(rng.permutation(len(group)), TRIALS):
            name, protocol, kspace = group[index]
            result, warned, signs = with_signs(tfpnp.reconstruct, spoil(kspace, rng))
            alarms += warned
            row(name, f"{protocol.psnr(result.image):.2f}", f"{result.predicted_psnr:.2f}", *signs, warned)
        counts.append(f"{alarms} of {TRIALS} warn with {coils}")
    return f"{'; '.join(counts)}."


def spikes(suite: list, data: Path) -> str:
    return count_warnings(suite, with_spike)


def motion(suite: list, data: Path) -> str:
    return count_warnings(suite, with_motion)


def error_map(suite: list, data: Path) -> str:
    """Spearman's correlation with the true error, inside the object."""
    table("Case", "Error map", "Gradient", "Gradient, blurred by 2 pixels")
    scores = []
    for name, protocol, kspace in suite:
        result = tfpnp.reconstruct(kspace, uncertainty=True)
        magnitude = np.abs(result.image)
        error, gradient = np.abs(magnitude - protocol.reference), np.hypot(*np.gradient(magnitude))
        guesses = (result.error_map, gradient, ndimage.gaussian_filter(gradient, 2))
        scores.append([stats.spearmanr(guess[protocol.object], error[protocol.object])[0] for guess in guesses])
        row(name, *(f"{score:.3f}" for score in scores[-1]))
    ours, *rivals = np.transpose(scores)
    row("Mean", *(f"{score:.3f}" for score in np.mean(scores, 0)))
    sharp, blurred = (np.sum(ours > rival) for rival in rivals)
    return f"Of {len(ours)} cases, the map beats the gradient in {sharp}, and the blurred gradient in {blurred}."


def adapt(suite: list, data: Path) -> str:
    table("Case", "Default", "Adapted", "Gain", "Times the CPU time")
    gains = {}
    for name, protocol, kspace in suite:
        scores, seconds = [], []
        for adapting in (False, True):
            began = time.process_time()
            scores.append(protocol.psnr(tfpnp.reconstruct(kspace, adapt=adapting).image))
            seconds.append(time.process_time() - began)
        gains[name] = scores[1] - scores[0]
        row(name, *(f"{score:.2f}" for score in scores), f"{gains[name]:+.2f}", f"{seconds[1] / seconds[0]:.0f}")
    worst, values = min(gains, key=gains.get), list(gains.values())
    typical = f"{np.mean(values):+.2f} dB on average, {np.median(values):+.2f} in the median"
    return f"{typical}, and {gains[worst]:+.2f} for {worst}."


def cost(suite: list, data: Path) -> str:
    """The share of a default reconstruction's CPU time that its checks take, on the largest scan's cases."""
    table("Case", "Seconds", "Checks")
    largest, shares = max(kspace.size for *_, kspace in suite), []
    for name, _, kspace in suite:
        if kspace.size == largest:
            tfpnp.reconstruct(kspace)
            with watching(slices, "judge") as checks, watching(tfpnp, "reconstruct") as whole:
                for _ in range(3):
                    tfpnp.reconstruct(kspace)
            checking, total = (min(seconds for _, seconds in calls) for calls in (checks, whole))
            shares.append(checking / total)
            row(name, f"{total:.2f}", f"{shares[-1]:.1%}")
    return f"The checks take {np.mean(shares):.1%} on average, and at most {max(shares):.1%}."


CHECKS = {check.__name__: check for check in (psnr, files, spikes, motion, error_map, adapt, cost)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS), help="the checks to run")
    parser.add_argument("--cases", nargs="+", default=[""], help="only cases whose names hold one of these")
    arguments = parser.parse_args()
    suite = [case for case in cases(arguments.data) if any(text in case[0] for text in arguments.cases)]
    for name in arguments.only:
        print(f"## {name}\n")
        print(f"\n{CHECKS[name](suite, arguments.data)}\n", flush=True)


if __name__ == "__main__":
    main()
