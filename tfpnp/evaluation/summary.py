"""The tables and notes that sum up an experiment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tfpnp.data.conditions import describe
from tfpnp.evaluation.gains import Gain, featured, gain_over, strongest
from tfpnp.evaluation.results import Results, Row
from tfpnp.evaluation.scoring import Method
from tfpnp.evaluation.tables import Table, spread
from tfpnp.evaluation.text import printable

BUDGETS = {"at its best": False, "at equal calls": True}
WORST_LISTED = 3
BANDS = 3
MOST_GROUPS = 8
HELD_OUT_NOTE = (
    "No true image is used. The held-out score is −10 log10 of the mean squared error with which a method predicts "
    "measurements that it was not given, and NMSE is of those too. Their noise is part of it, so gains are smaller "
    "than in PSNR."
)


def main_tables(results: Results) -> list[Table]:
    """Those that the terminal shows too. The headline comes first."""
    return [table for table in (headline(results), seeds(results), quality(results)) if table.rows]


def further_tables(results: Results) -> list[Table]:
    return [table for table in (gains(results), by_condition(results), worst_cases(results)) if table.rows]


def headline(results: Results) -> Table:
    rows = []
    for policy in results.policies:
        for budget, equal_calls in BUDGETS.items():
            if gain := strongest(results, policy, equal_calls=equal_calls):
                calls = f"{_mean(gain.ahead, 'denoiser_calls'):.1f} / {_mean(gain.behind, 'denoiser_calls'):.1f}"
                names = {"policy": policy.name, "baseline": f"{gain.baseline.name} {budget}"}
                rows.append(names | _gain_cells(gain) | {"calls of each": calls})
    return Table(f"{results.measure} gain (dB) over the strongest baseline that does not see the truth", rows, labels=2)


def seeds(results: Results) -> Table:
    groups = defaultdict(list)
    for policy in results.policies:
        groups[str(policy.configuration)].append(policy)
    rows = []
    for configuration, policies in groups.items():
        if len(policies) < 2:
            continue
        row = {"configuration": configuration, "seeds": str(len(policies))}
        row[results.measure] = spread([results.mean(policy, "psnr") for policy in policies], ".2f")
        row["calls"] = spread([results.mean(policy, "denoiser_calls") for policy in policies], ".1f")
        for budget, equal_calls in BUDGETS.items():
            found = [gain for policy in policies if (gain := strongest(results, policy, equal_calls=equal_calls))]
            row[f"gain {budget}"] = spread([gain.values().mean() for gain in found], "+.2f")
        rows.append(row)
    return Table("Mean ± standard deviation over seeds, with gains over the strongest baseline", rows)


def quality(results: Results) -> Table:
    rows = []
    for method in results.methods:
        cases = results.rows(method)
        psnr = [row.psnr for row in cases]
        rows.append(
            {
                "method": _marked(method),
                results.measure: f"{np.mean(psnr):.2f}",
                "median": f"{np.median(psnr):.2f}",
                "worst": f"{min(psnr):.2f}",
                "in object": f"{_mean(cases, 'object_psnr'):.2f}",
                "SSIM": f"{_mean(cases, 'ssim'):.4f}",
                "NMSE": f"{_mean(cases, 'nmse'):.5f}",
                "denoiser calls": f"{_mean(cases, 'denoiser_calls'):.1f}",
                "seconds": f"{_mean(cases, 'seconds'):.3f}",
            }
        )
    return Table("Quality and cost", _measurable(results, rows))


def gains(results: Results) -> Table:
    leader, rows = results.leader, []
    for method in results.methods:
        if method is not leader:
            gain = gain_over(results, leader, method)
            rows.append({"over": _marked(method), **_gain_cells(gain), "SSIM gain": _interval(gain, "ssim", 4)})
    return Table(f"{results.measure} gain (dB) of {leader.name} over each other method", _measurable(results, rows))


def by_condition(results: Results) -> Table:
    psnr = {method.name: np.array([row.psnr for row in results.rows(method)]) for method in featured(results)}
    gain = strongest(results, results.leader)
    rows = []
    for group, members in _groups(results.rows(results.leader)):
        row = {"condition": printable(group), "cases": str(members.sum())}
        row |= {name: f"{values[members].mean():.2f}" for name, values in psnr.items()}
        if gain:
            values = gain.values()[members]
            row |= {"gain": f"{values.mean():+.2f}", "wins": _wins(values), "worst": f"{values.min():+.2f}"}
        rows.append(row)
    return Table(f"{results.measure} (dB) by condition{_versus(results, gain)}", rows)


def worst_cases(results: Results) -> Table:
    gain = strongest(results, results.leader)
    if gain is None:
        return Table("", [])
    rows = []
    for position in np.argsort(gain.values())[:WORST_LISTED]:
        row = gain.ahead[position]
        names = {"case": row.case, "conditions": printable(describe(row.conditions))}
        rows.append(names | {results.measure: f"{row.psnr:.2f}", "gain": f"{gain.values()[position]:+.2f}"})
    return Table(f"The worst cases{_versus(results, gain)}", rows, labels=2)


def key_figures(results: Results) -> list[dict[str, str | float]]:
    """For the summary of a multirun: a line for each policy, or else for the best baseline."""
    lines = []
    for method in results.policies or [results.leader]:
        line: dict[str, str | float] = {"experiment": results.name, "method": method.name}
        line |= {results.measure: results.mean(method, "psnr"), "calls": results.mean(method, "denoiser_calls")}
        for budget, equal_calls in BUDGETS.items():
            if results.policies and (gain := strongest(results, method, equal_calls=equal_calls)):
                line[f"gain {budget}"] = float(gain.values().mean())
        lines.append(line)
    return lines


def notes(results: Results) -> list[str]:
    subjects = len({one.subject for one in results.slices})
    intervals = "with 95 % intervals clustered by subject" if subjects > 1 else "one subject gives no interval"
    found = [f"Cases: {len(results.cases())}. Subjects: {subjects}. Gains are paired; {intervals}.", *results.notes]
    if not results.has_reference:
        found.append(HELD_OUT_NOTE)
    if any(method.sees_truth for method in results.methods):
        found.append("* Sees the answer, so it cannot be used on a scan.")
    for name, scores in results.scores.items():
        if count := sum(score.diverged for score in scores):
            found.append(f"{name} diverged on {count} of {len(scores)} slices, which are scored as they started.")
    return found


def _measurable(results: Results, rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Without the columns that compare with a true image, if there is none."""
    left_out = () if results.has_reference else ("in object", "SSIM", "SSIM gain")
    return [{heading: cell for heading, cell in row.items() if heading not in left_out} for row in rows]


def _groups(rows: Sequence[Row]) -> Iterator[tuple[str, np.ndarray]]:
    """For each condition that varies, the cases with each of its values, or in each third of a number's values."""
    for name in dict.fromkeys(name for row in rows for name in row.conditions):
        values = [row.conditions.get(name) for row in rows]
        texts = np.array([describe({name: value}) for value in values])
        numeric = all(isinstance(value, int | float) for value in values)
        most = BANDS if any(isinstance(value, float) for value in values) else MOST_GROUPS
        if numeric and len(set(texts)) > most:
            numbers = np.array(values, dtype=float)
            bands = np.searchsorted(np.quantile(numbers, np.arange(1, BANDS) / BANDS), numbers)
            for members in (bands == band for band in np.unique(bands)):
                yield f"{name} {numbers[members].min():.3g} to {numbers[members].max():.3g}", members
        elif len(set(texts)) > 1:
            for text in dict.fromkeys(texts[np.argsort(np.array(values) if numeric else texts)]):
                yield text, texts == text


def _versus(results: Results, gain: Gain | None) -> str:
    return f", with the gain of {results.leader.name} over {gain.baseline.name}" if gain else ""


def _gain_cells(gain: Gain) -> dict[str, str]:
    values = gain.values()
    return {
        "mean": _interval(gain, "psnr", 2),
        "median": f"{np.median(values):+.2f}",
        "wins": _wins(values),
        "worst": f"{values.min():+.2f}",
    }


def _interval(gain: Gain, column: str, digits: int) -> str:
    mean, reach = gain.interval(column)
    return f"{mean:+.{digits}f}" + ("" if reach is None else f" ± {reach:.{digits}f}")


def _wins(values: np.ndarray) -> str:
    return f"{100 * np.mean(values > 0):.0f} %"


def _mean(rows: Sequence[Row], column: str) -> float:
    return float(np.mean([getattr(row, column) for row in rows]))


def _marked(method: Method) -> str:
    return f"{method.name} *" if method.sees_truth else method.name
