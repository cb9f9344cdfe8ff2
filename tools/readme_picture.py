"""Redraw docs/comparison.png: the first case of the default evaluation."""

import tempfile
from pathlib import Path

from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.figures import comparison_figure
from tfpnp.evaluation.settings import Evaluation

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (results,) = evaluate(Evaluation(baselines=["zero_filled", "tuned_constant"]), Path(folder))
    case, scores = next(iter(results.pictured.values()))
    comparison_figure(case, scores).savefig(Path(__file__).parents[1] / "docs" / "comparison.png", dpi=100)
