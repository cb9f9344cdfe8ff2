"""How well D-GEC predicts the deviation of its denoiser's input error, with and without EM: 8 coils, 4-fold points.

python benchmarks/dgec_prediction.py [IMAGES]
"""

import sys

import numpy as np

from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.diagnostics import diagnose_run
from tfpnp.solvers import make_solver
from tfpnp.tuning.controllers import Schedule

CASES, ITERATIONS = 8, 12


def main(path: str | None = None) -> None:
    test, _ = evaluation_sets(DataSettings(path, masks=["points"], acceleration=[4, 4], coils=[8]))
    examples = [case.example for case in test.cases(CASES, seed=0)]
    for name in ("dgec", "dgec_em"):
        runs = [diagnose_run(make_solver(name), e.problem, e.exact, Schedule(ITERATIONS)) for e in examples]
        errors = 100 * np.abs(np.concatenate([run.predicted / run.true for run in runs]) - 1)
        median, high = np.percentile(errors, [50, 90])
        print(
            f"{name}: off by {median:.0f} % (median over subbands, iterations and cases); 90th percentile {high:.0f} %"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
