"""Scores gathered into rows, means and paired differences."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfpnp import ranks, storage
from tfpnp.data.conditions import Conditions
from tfpnp.data.dataset import Case
from tfpnp.diagnostics import DenoiserDiagnosis, RunDiagnosis
from tfpnp.evaluation.metrics import mean_with_interval
from tfpnp.evaluation.scoring import Method, Score
from tfpnp.evaluation.text import printable

PICTURED = 4


@dataclass(frozen=True)
class Row:
    """One method on one case. A case of several slices has the PSNR of their pooled error, and means of the rest."""

    method: str
    case: str
    psnr: float
    ssim: float
    iterations: float
    denoiser_calls: float
    seconds: float
    diverged: bool
    sees_truth: bool
    subject: str
    slices: int
    conditions: Conditions
    experiment: str


class _Slice(NamedTuple):
    number: int
    name: str
    subject: str
    conditions: Conditions


@dataclass
class Results:
    """Every method's scores in one experiment, slice by slice. Images are kept for the first few cases only."""

    methods: list[Method]
    title: str = ""
    snr: float | None = None
    notes: list[str] = field(default_factory=list)
    scores: dict[str, list[Score]] = field(default_factory=lambda: defaultdict(list))
    pictured: dict[str, tuple[Case, list[Score]]] = field(default_factory=dict)
    denoiser: DenoiserDiagnosis | None = None
    runs: dict[str, RunDiagnosis] = field(default_factory=dict)
    _slices: list[_Slice] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.title, "" if self.snr is None else f"SNR {self.snr:g} dB"]))

    def mean(self, method: Method, column: str) -> float:
        return float(np.mean([getattr(row, column) for row in self.rows(method)]))

    def add(self, case: Case, scores: list[Score]) -> None:
        self._slices.append(_Slice(case.number, printable(case.name), printable(case.item.subject), case.conditions))
        for score in scores:
            self.scores[score.method].append(replace(score, image=None))
        shown = self.pictured.get(case.name)
        if _signal(case) > _signal(shown[0]) if shown else len(self.pictured) < PICTURED:
            self.pictured[case.name] = case, scores

    def gather(self) -> None:
        """Add the other ranks' scores, in the order of a single process. The pictures stay this rank's own."""
        parts = ranks.gather((self._slices, self.scores))
        entries = [(one, scores, i) for slices, scores in parts for i, one in enumerate(slices)]
        entries.sort(key=lambda entry: entry[0].number)
        self._slices = [one for one, _, _ in entries]
        self.scores = {method.name: [scores[method.name][i] for _, scores, i in entries] for method in self.methods}

    def rows(self, method: Method) -> list[Row]:
        cases = defaultdict(list)
        for position, one in enumerate(self._slices):
            cases[one.name].append(position)
        return [self._row(method, positions) for positions in cases.values()]

    def summary(self) -> list[dict[str, str]]:
        """The table of means, as text. Differences are paired, against `learned` or else the last method."""
        names = [method.name for method in self.methods]
        leader = self.methods[names.index("learned") if "learned" in names else -1]
        ahead, table = self.rows(leader), []
        for method in self.methods:
            rows = self.rows(method)
            line = {"method": method.name + " *" * method.sees_truth}
            for column, digits in (("psnr", 2), ("ssim", 4), ("denoiser_calls", 1), ("seconds", 3)):
                line[_HEADINGS[column]] = f"{self.mean(method, column):.{digits}f}"
            for column, digits in (("psnr", 2), ("ssim", 4)):
                gains = [getattr(a, column) - getattr(b, column) for a, b in zip(ahead, rows, strict=True)]
                mean, reach = mean_with_interval(gains, [row.subject for row in rows])
                text = f"{mean:+.{digits}f}" + ("" if reach is None else f" ± {reach:.{digits}f}")
                line[f"{_HEADINGS[column]} gain of {leader.name}"] = "" if method is leader else text
            table.append(line)
        return table

    def footnotes(self) -> list[str]:
        subjects = len({one.subject for one in self._slices})
        cases = len({one.name for one in self._slices})
        intervals = "with 95 % intervals clustered by subject" if subjects > 1 else "one subject gives no interval"
        notes = [f"Cases: {cases}. Subjects: {subjects}. Gains are paired; {intervals}.", *self.notes]
        notes += [f"learned: {method.description}" for method in self.methods if method.name == "learned"]
        if any(method.sees_truth for method in self.methods):
            notes.append("* Sees the true image, so it cannot be used on a scan.")
        for name, scores in self.scores.items():
            if count := sum(score.diverged for score in scores):
                notes.append(f"{name} diverged on {count} of {len(scores)} slices, which are scored as they started.")
        return notes

    def _row(self, method: Method, positions: list[int]) -> Row:
        _, name, subject, conditions = self._slices[positions[0]]
        scores = [self.scores[method.name][position] for position in positions]
        return Row(
            method=method.name,
            case=f"{name} ({self.name})" if self.name else name,
            psnr=float(-10 * np.log10(np.mean([10 ** (-score.psnr / 10) for score in scores]))),
            ssim=float(np.mean([score.ssim for score in scores])),
            iterations=float(np.mean([score.iterations for score in scores])),
            denoiser_calls=float(np.mean([score.denoiser_calls for score in scores])),
            seconds=float(np.mean([score.seconds for score in scores])),
            diverged=any(score.diverged for score in scores),
            sees_truth=method.sees_truth,
            subject=subject,
            slices=len(scores),
            conditions=conditions,
            experiment=self.name,
        )


def write_csv(experiments: list[Results], path: Path) -> None:
    rows = [_columns(row) for results in experiments for method in results.methods for row in results.rows(method)]
    with storage.atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)


def _columns(row: Row) -> dict[str, object]:
    """Each condition is a column. One with the name of another column is called `condition_NAME`."""
    conditions = {f"condition_{name}" if name in vars(row) else name: value for name, value in row.conditions.items()}
    columns: dict[str, object] = {}
    for name, value in vars(row).items():
        columns |= conditions if name == "conditions" else {name: value}
    return columns


_HEADINGS = {"psnr": "PSNR", "ssim": "SSIM", "denoiser_calls": "denoiser calls", "seconds": "seconds"}


def _signal(case: Case) -> float:
    return float(case.example.truth.mean() / case.example.peak)


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, such as a file name; an apostrophe keeps it text."""
    if isinstance(value, str):
        return printable(f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value)
    return f"{value:.7g}" if isinstance(value, float) else value
