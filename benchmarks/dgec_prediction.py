"""How well D-GEC with its policy predicts the deviation of its denoiser's input error, with 8 coils at 40 dB SNR.

python benchmarks/dgec_prediction.py TEST_IMAGES VALIDATION_IMAGES
"""

import numpy as np
from dgec_cases import Cases, lines, parser_for
from protocol import row, table

from tfpnp.diagnostics import diagnose_run
from tfpnp.tuning.choice import choose_controller


def main() -> None:
    arguments = parser_for(__doc__, cases=8).parse_args()
    solver, policy = choose_controller("dgec", None, arguments.policy)
    table("Mask", "Predicted / true at the end", "Off by, at the end", "In the worst case", "Over all iterations")
    for mask, acceleration in (("lines", 4), ("lines", 8), ("points", 4)):
        cases = Cases.of(arguments, validation_cases=1, **lines(acceleration) | {"masks": [mask]})
        runs = [diagnose_run(solver, case.example.problem, case.example.exact, policy) for case in cases.test]
        ratios = [run.predicted / run.true for run in runs]
        last = np.array([ratio[-1] for ratio in ratios])
        off = np.abs(last - 1)
        shares = (np.median(off), np.median(off, 1).max(), np.median(np.abs(np.concatenate(ratios) - 1)))
        row(f"{mask} ×{acceleration}", f"{np.median(last):.2f}", *(f"{100 * share:.0f} %" for share in shares))


if __name__ == "__main__":
    main()
