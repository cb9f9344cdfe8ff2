"""Why D-GEC is behind PDS on line masks: one change at a time, on three cases with 8-fold lines and 8 coils.

python benchmarks/dgec_lines.py VALIDATION_IMAGES
"""

import sys

import numpy as np

from tfpnp import batches
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.diagnostics import diagnose_run
from tfpnp.solvers import make_solver
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

DAMPING = 0.376  # With the first row of PDS, as preset=dgec_masks tunes them.
VARIANTS = [
    ("pds", 50, None, {"step": 500, "eta": 0.063}),
    ("pds", 50, None, {"step": 4, "eta": 0.02}),
    ("dgec", 30, None, {"damping": DAMPING}),
    ("dgec", 30, None, {"damping": DAMPING, "eta": 1.5}),
    ("dgec", 30, 40, {"damping": DAMPING}),
    ("dgec_em", 15, None, {"damping": DAMPING}),
]


def main(path: str) -> None:
    _, validation = evaluation_sets(DataSettings(None, path, masks=["lines"], coils=[8], acceleration=[8, 8], snr=40))
    examples = [case.example for case in validation.cases(3)]
    batch = batches.join(examples)
    for name, iterations, cg_steps, values in VARIANTS:
        solver = make_solver(name)
        solver.cg_steps = cg_steps or solver.cg_steps
        psnr = batch.psnr(solve(solver, batch.problem, Schedule(iterations, **values)).image).mean()
        print(f"{name} {values}{f', {cg_steps} CG steps' if cg_steps else ''}: {psnr:.2f} dB", flush=True)
    runs = [diagnose_run(make_solver("dgec"), e.problem, e.exact, Schedule(20, damping=DAMPING)) for e in examples]
    print("Predicted over true deviation:", np.median([run.predicted[-1] / run.true[-1] for run in runs], 0).round(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
