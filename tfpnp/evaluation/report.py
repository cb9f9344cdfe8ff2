"""The results for people: tables in the terminal, one self-contained page, and tables and figures for a paper."""

import base64
import io
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from tfpnp import storage
from tfpnp.data.conditions import describe
from tfpnp.data.settings import DataSettings
from tfpnp.diagnostics import figures as diagnostics
from tfpnp.evaluation import figures, summary
from tfpnp.evaluation.gains import featured
from tfpnp.evaluation.results import Results
from tfpnp.evaluation.settings import Evaluation, Sweep
from tfpnp.evaluation.tables import Table, markdown_text
from tfpnp.evaluation.text import label, printable

PDF_DPI = 300


def print_table(results: Results) -> None:
    """Show an experiment's main tables and notes in the terminal."""
    for table in summary.main_tables(results):
        _titled(table, results).print()
    policies = [f"{policy.name}: {policy.description}" for policy in results.policies]
    print("", *summary.notes(results), *policies, sep="\n")


def write_report(experiments: list[Results], settings: Evaluation, folder: Path) -> None:
    """Write `tables.md`, `tables.tex`, `report.html`, and each of its figures to `figures/` as PDF."""
    markdown, latex = [], ["% Needs \\usepackage{booktabs, graphicx}.\n"]
    for results in experiments:
        markdown += [table.markdown() for table in _all_tables(results)]
        markdown += [markdown_text(note) + "\n" for note in summary.notes(results)]
        latex += [table.latex() for table in _all_tables(results)]
        latex.append("".join(f"% {' '.join(note.split())}\n" for note in summary.notes(results)))
    _write(folder / "tables.md", "\n".join(markdown))
    _write(folder / "tables.tex", "\n".join(latex))

    templates = jinja2.Environment(loader=jinja2.PackageLoader("tfpnp.evaluation", "."), autoescape=True)
    templates.filters["published"] = partial(_publish, folder / "figures")
    page = templates.get_template("report.html.jinja").render(
        experiments=experiments,
        settings=json.dumps(settings, indent=2, ensure_ascii=False, default=_plain),
        summary=summary,
        figures=figures,
        schedule_figure=_schedule_figure,
        diagnostics=diagnostics,
        describe=describe,
    )
    _write(folder / "report.html", page)


def _all_tables(results: Results) -> Iterator[Table]:
    return (_titled(table, results) for table in summary.main_tables(results) + summary.further_tables(results))


def _titled(table: Table, results: Results) -> Table:
    return replace(table, title=f"{results.name}: {table.title}") if results.name else table


def _schedule_figure(results: Results) -> Figure:
    scores = {method.name: results.scores[method.name] for method in featured(results)}
    return figures.schedule_figure(scores, figures.colours_of(results))


def _plain(value: object) -> object:
    return vars(value) if isinstance(value, Evaluation | DataSettings | Sweep) else label(value)


def _write(path: Path, text: str) -> None:
    with storage.atomic(path) as unfinished:
        unfinished.write_text(printable(text), encoding="utf-8")


def _publish(folder: Path, figure: Figure, name: str) -> str:
    """Save the figure as a PDF with TrueType fonts, which journals ask for, and return it as a data URL."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    figure.set_layout_engine(None)  # The layout is found, and finding it is half the time.
    with storage.atomic(folder / f"{name}.pdf") as path, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path, dpi=PDF_DPI)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
