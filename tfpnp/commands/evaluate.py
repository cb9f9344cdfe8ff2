"""tfpnp-evaluate: compare a policy with hand-tuned baselines."""

from pathlib import Path

from tfpnp.commands.jobs import launch
from tfpnp.evaluation.comparison import Evaluation, evaluate
from tfpnp.evaluation.report import print_table


def main() -> None:
    launch("evaluate", Evaluation, _job)


def _job(settings: Evaluation, folder: Path) -> None:
    print_table(evaluate(settings, folder))
    print(f"Report: {folder / 'report.html'}")
