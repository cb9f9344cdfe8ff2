"""The results for people: a table in the terminal, and one self-contained page."""

import base64
import io
import json
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Column, Table

from tfpnp import storage
from tfpnp.data.conditions import describe
from tfpnp.data.settings import DataSettings
from tfpnp.diagnostics import RunDiagnosis
from tfpnp.diagnostics import figures as diagnostics
from tfpnp.evaluation import figures
from tfpnp.evaluation.results import Results
from tfpnp.evaluation.settings import Evaluation, Sweep
from tfpnp.evaluation.text import label, printable


def print_table(results: Results) -> None:
    summary = results.summary()
    first, *others = summary[0]
    columns = (Column(name.replace(" gain", "\ngain").replace(" calls", "\ncalls"), justify="right") for name in others)
    table = Table(first, *columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for line in summary:
        table.add_row(*line.values())
    console = Console(markup=False, highlight=False, emoji=False, width=120)
    console.print(results.name, table)
    console.print("\n".join(results.footnotes()))


def write_report(experiments: list[Results], settings: Evaluation, path: Path) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("tfpnp.evaluation", "."), autoescape=True)
    templates.filters["png"] = _data_url
    page = templates.get_template("report.html.jinja").render(
        experiments=experiments,
        settings=json.dumps(settings, indent=2, ensure_ascii=False, default=_plain),
        figures=figures,
        diagnostics=diagnostics,
        denoising=_denoising,
        describe=describe,
    )
    with storage.atomic(path) as partial:
        partial.write_text(printable(page), encoding="utf-8")


def _plain(value: object) -> object:
    return vars(value) if isinstance(value, Evaluation | DataSettings | Sweep) else label(value)


def _denoising(runs: dict[str, RunDiagnosis]) -> dict[str, RunDiagnosis]:
    return {name: run for name, run in runs.items() if run.errors}


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
