"""The results for people: a table in the terminal, and one self-contained page."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Column, Table

from tfpnp import storage
from tfpnp.evaluation.figures import comparison_figure, convergence_figure, schedule_figure
from tfpnp.evaluation.results import Results


def print_table(results: Results) -> None:
    summary = results.summary()
    first, *others = summary[0]
    columns = (Column(name.replace(" gain", "\ngain").replace(" calls", "\ncalls"), justify="right") for name in others)
    table = Table(first, *columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for line in summary:
        table.add_row(*line.values())
    console = Console(markup=False, highlight=False, emoji=False, width=120)
    console.print(table)
    console.print("\n".join(results.footnotes()))


def write_report(results: Results, settings: str, path: Path) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["png"] = _data_url
    page = templates.get_template("report.html.jinja").render(
        results=results,
        summary=results.summary(),
        convergence=convergence_figure(results.scores),
        schedules=schedule_figure(results.scores),
        pictures=[(case, comparison_figure(case, scores)) for case, scores in results.pictured.values()],
        settings=settings,
    )
    with storage.atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
