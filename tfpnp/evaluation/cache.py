"""Tuned controllers kept between evaluations. None is trusted until it has scored as it did when it was stored."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfpnp import ranks, storage
from tfpnp.data.examples import Examples
from tfpnp.digests import content_digest
from tfpnp.hardware import cache_folder
from tfpnp.solvers import Solver

log = logging.getLogger(__name__)

SAME_PSNR = 0.005  # dB. Another number of threads rounds differently.
TUNING_CODE = ("baselines.py", "fitting.py", "schedules.py", "search.py", "tuner.py")


def cache_file(solver: Solver, examples: Sequence[Examples], *recipe: object) -> Path:
    """Where the result of tuning this solver on these examples by this recipe is kept."""
    attributes = {name: value for name, value in vars(solver).items() if name != "denoiser"}
    key = [
        (solver.name, solver.parameters, solver.searched, solver.options, attributes, solver.denoiser.identity),
        [(example.problem.measurements, example.truth) for example in examples],
        [Path(__file__).with_name(name).read_bytes() for name in TUNING_CODE],
        recipe,
    ]
    return cache_folder() / "tuning" / f"{content_digest(key)}.json"


def remembered(file: Path, tune: Callable[[], Any], replay: Callable[[Any], list[float]], *, together: bool) -> Any:
    """What `tune` gives, from the file if that still holds.

    No key can cover all the code that a solver calls, so what was stored is run again instead.

    Args:
        file: Missing, damaged or read-only, it only costs time.
        tune: Its result must suit JSON.
        replay: The PSNRs that a result reaches on some of the examples.
        together: Every rank makes this call, and the first one decides for all.
    """
    decides = ranks.is_first() or not together
    found = _checked(file, replay) if decides else None
    if together:
        found = ranks.gather(found)[0]
    if found is None:
        found = tune()
        if decides:
            _store(file, {"found": found, "psnr": replay(found)})
    return found


def _checked(file: Path, replay: Callable[[Any], list[float]]) -> Any:
    try:
        entry = json.loads(file.read_bytes())
        holds = np.allclose(replay(entry["found"]), entry["psnr"], rtol=0, atol=SAME_PSNR)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return entry["found"] if holds else None


def _store(file: Path, entry: dict[str, Any]) -> None:
    try:
        with storage.atomic(file) as partial:
            partial.write_text(json.dumps(entry))
    except OSError as error:
        log.warning("Tuning is not cached (%s); set TFPNP_CACHE to a folder that can be written.", error)
