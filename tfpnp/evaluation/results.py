"""Scores gathered into one row for each method and case."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfpnp import storage
from tfpnp.data.conditions import Conditions
from tfpnp.data.dataset import Case
from tfpnp.data.settings import Reward
from tfpnp.diagnostics import DenoiserDiagnosis, RunDiagnosis
from tfpnp.evaluation.metrics import decibels
from tfpnp.evaluation.scoring import Errors, Method, Score, scaled_truth
from tfpnp.evaluation.text import printable

_HELD_OUT_NAMES = {"psnr": "held_out_score", "nmse": "held_out_nmse"}
_OF_IMAGES = ("ssim", "object_psnr")


@dataclass(frozen=True)
class Row:
    """One method on one case. A case of several slices pools their errors, and has the means of the rest."""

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
    nmse: float
    object_psnr: float


class Slice(NamedTuple):
    """What is kept of a `Case`. The slices of a volume share its number and name."""

    number: int
    name: str
    item: str
    subject: str
    conditions: Conditions

    @classmethod
    def of(cls, case: Case) -> "Slice":
        return cls(case.number, printable(case.name), case.item.name, printable(case.item.subject), case.conditions)


@dataclass(frozen=True)
class Picture:
    """One slice as it is, as it was measured, and as some methods reconstruct it.

    Attributes:
        role: Why it is shown.
        measured: A title and a picture.
        scores: With their images.
    """

    role: str
    slice: Slice
    truth: np.ndarray | None
    measured: tuple[str, np.ndarray]
    scores: Sequence[Score]

    @classmethod
    def of(cls, case: Case, scores: Sequence[Score], role: str = "") -> "Picture":
        title, measured = case.modality.picture(case.example)
        truth = scaled_truth(case.example)[0] if case.example.readout.has_reference else None
        return cls(role, Slice.of(case), truth, (title, measured.cpu().numpy()), scores)


@dataclass
class Results:
    """Every method's scores in one experiment.

    Attributes:
        methods: The baselines, then the policies.
        title: The conditions that a sweep fixed, but for the SNR.
        reward: With `held_out`, the held-out score takes the place of every PSNR.
        scores: By method, in the order of `slices`, and without their images.
        pictures: Of the worst cases and a typical one.
    """

    methods: list[Method] = field(default_factory=list)
    title: str = ""
    snr: float | None = None
    reward: Reward = Reward.psnr
    notes: list[str] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)
    scores: dict[str, list[Score]] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    denoiser: DenoiserDiagnosis | None = None
    runs: dict[str, RunDiagnosis] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.title, "" if self.snr is None else f"SNR {self.snr:g} dB"]))

    @property
    def has_reference(self) -> bool:
        return self.reward is Reward.psnr

    @property
    def measure(self) -> str:
        """The name of what methods are ranked by."""
        return "PSNR" if self.has_reference else "held-out score"

    @property
    def policies(self) -> list[Method]:
        return [method for method in self.methods if method.configuration is not None]

    @property
    def leader(self) -> Method:
        """The method whose gains over the others are shown: the first policy, or else the best blind baseline."""
        if self.policies:
            return self.policies[0]
        return max(reversed(self.methods), key=lambda method: (not method.sees_truth, self.mean(method, "psnr")))

    def mean(self, method: Method, column: str) -> float:
        """Over the cases, of one of the fields of `Row`."""
        return float(np.mean([getattr(row, column) for row in self.rows(method)]))

    def cases(self) -> list[list[int]]:
        """The positions of each case's slices."""
        positions = defaultdict(list)
        for position, one in enumerate(self.slices):
            positions[one.number].append(position)
        return list(positions.values())

    def rows(self, method: Method, iterations: float = np.inf) -> list[Row]:
        """One for each case. With a limit on the iterations, PSNR and cost are those at that limit."""
        scores = [score.cut_short(iterations) for score in self.scores[method.name]]
        return [self._row(method, self.slices[case[0]], [scores[i] for i in case]) for case in self.cases()]

    def _row(self, method: Method, first: Slice, scores: list[Score]) -> Row:
        def mean(field: str) -> float:
            return sum(getattr(score, field) for score in scores) / len(scores)

        errors = Errors(*map(sum, zip(*(score.errors for score in scores), strict=True)))
        psnr = float(-10 * np.log10(sum(10 ** (-score.psnr / 10) for score in scores) / len(scores)))
        return Row(
            method=method.name,
            case=f"{first.name} ({self.name})" if self.name else first.name,
            psnr=psnr,
            ssim=mean("ssim"),
            iterations=mean("iterations"),
            denoiser_calls=mean("denoiser_calls"),
            seconds=mean("seconds"),
            diverged=any(score.diverged for score in scores),
            sees_truth=method.sees_truth,
            subject=first.subject,
            slices=len(scores),
            conditions=first.conditions,
            experiment=self.name,
            nmse=errors.squared / errors.energy,
            object_psnr=decibels(errors.squared_in_object / errors.object_pixels) if errors.object_pixels else psnr,
        )


def write_csv(experiments: list[Results], path: Path) -> None:
    rows = [_columns(row) for results in experiments for method in results.methods for row in results.rows(method)]
    if not experiments[0].has_reference:
        rows = [{_HELD_OUT_NAMES.get(name, name): row[name] for name in row if name not in _OF_IMAGES} for row in rows]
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


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, such as a file name; an apostrophe keeps it text."""
    if isinstance(value, str):
        return printable(f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value)
    return f"{value:.7g}" if isinstance(value, float) else value
