"""tfpnp-evaluate: compare a policy with hand-tuned baselines."""

from pathlib import Path

from tfpnp.commands.jobs import launch
from tfpnp.commands.sweeps import Line
from tfpnp.evaluation.settings import Evaluation


def main() -> None:
    launch("evaluate", Evaluation, _job)


def _job(settings: Evaluation, folder: Path) -> list[Line]:
    from tfpnp import ranks
    from tfpnp.evaluation.comparison import evaluate
    from tfpnp.evaluation.report import print_table
    from tfpnp.evaluation.summary import key_figures
    from tfpnp.evaluation.text import printable

    experiments = evaluate(settings, folder)
    if ranks.is_first():
        for results in experiments:
            print_table(results)
        print(f"Report: {printable(folder / 'report.html')}")
    return [line for results in experiments for line in key_figures(results)]
