"""tfpnp-evaluate: compare a policy with hand-tuned baselines."""

from pathlib import Path

from tfpnp.commands.jobs import launch
from tfpnp.evaluation.settings import Evaluation


def main() -> None:
    launch("evaluate", Evaluation, _job)


def _job(settings: Evaluation, folder: Path) -> None:
    from tfpnp import ranks
    from tfpnp.evaluation.comparison import evaluate
    from tfpnp.evaluation.report import print_table

    experiments = evaluate(settings, folder)
    if ranks.is_first():
        for results in experiments:
            print_table(results)
        print(f"Report: {folder / 'report.html'}")
