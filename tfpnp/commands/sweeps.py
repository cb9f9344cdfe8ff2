"""One summary at the end of a multirun. Jobs may run in other processes, so each leaves its figures in a file."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from tfpnp.evaluation.runs import differences
from tfpnp.evaluation.tables import Table, spread
from tfpnp.evaluation.text import printable

# Texts name the line, and numbers are its figures.
Line = dict[str, str | float]

RECORD = "outcome.json"

_begun: list[Path] = []


class NoteSweep(Callback):
    """Notes where a sweep begins. Hydra has a call for its end too, but skips that once a job has failed."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        for stale in folder.rglob(RECORD):
            stale.unlink()
        _begun.append(folder)


def record(lines: list[Line]) -> None:
    """Leave the running job's figures in its folder."""
    hydra = HydraConfig.get()
    overrides = dict(override.partition("=")[::2] for override in hydra.overrides.task)
    outcome = {"job": int(hydra.job.num), "overrides": overrides, "lines": lines}
    Path(hydra.runtime.output_dir, RECORD).write_text(json.dumps(outcome))


@contextmanager
def summarised() -> Iterator[None]:
    """If a sweep runs in the block, print its summary afterwards and write it to `summary.md`."""
    try:
        yield
    finally:
        if _begun:
            _summarise(_begun.pop())


def _summarise(folder: Path) -> None:
    outcomes = sorted((json.loads(file.read_bytes()) for file in folder.rglob(RECORD)), key=lambda one: one["job"])
    if not outcomes:
        return
    table = _table(outcomes)
    (folder / "summary.md").write_text(table.markdown(), encoding="utf-8")
    table.print()
    print(printable(f"\nSummary: {folder / 'summary.md'}"))
    if any(folder.glob("*/policy.safetensors")):
        print(printable(f"To score these policies on the same cases, evaluate with policy={folder}"))


def _table(outcomes: list[dict[str, Any]]) -> Table:
    """A row for each job's line, and one for each set of lines that differ only in seed."""
    changed = differences([outcome["overrides"] for outcome in outcomes])
    unseeded = differences([outcome["overrides"] | {"seed": None} for outcome in outcomes])
    entries: list[tuple[str, str, list[Line]]] = []
    seeds = defaultdict(list)
    for outcome, settings, configuration in zip(outcomes, changed, unseeded, strict=True):
        if not outcome["lines"]:
            entries.append((f"{outcome['job']} (failed)", settings, []))
        for line in outcome["lines"]:
            names = [value for value in line.values() if isinstance(value, str)]
            entries.append((str(outcome["job"]), _joined(settings, *names), [line]))
            seeds[_joined(configuration, *names)].append(line)
    entries += [(f"{len(lines)} seeds", name, lines) for name, lines in seeds.items() if len(lines) > 1]

    every_line = (line for outcome in outcomes for line in outcome["lines"])
    columns = dict.fromkeys(name for line in every_line for name, value in line.items() if not isinstance(value, str))
    rows = []
    for job, settings, lines in entries:
        figures = {name: spread([float(line[name]) for line in lines if name in line], ".2f") for name in columns}
        rows.append({"job": job, "settings": settings, **figures})
    return Table("The sweep, with mean ± standard deviation over seeds", rows, labels=2)


def _joined(*parts: str) -> str:
    return printable(", ".join(filter(None, parts)))
