"""How often D-GEC with its policy diverges, or ends under zero-filling, on masks of up to 10 fold.

python benchmarks/dgec_stability.py TEST_IMAGES VALIDATION_IMAGES
"""

import numpy as np
from dgec_cases import Cases, parser_for
from protocol import row, table

from tfpnp.tuning.choice import choose_controller

CONDITIONS = {
    "masks": ["lines", "lines", "equispaced", "points", "radial"],
    "acceleration": [2, 10],
    "coils": [1, 4, 8],
    "noise": [0.001, 0.05],
    "rough_share": 0.3,
}


def main() -> None:
    arguments = parser_for(__doc__, cases=500, size=64).parse_args()
    cases = Cases.of(arguments, validation_cases=1, **CONDITIONS)
    scores = cases.scores(*choose_controller("dgec", None, arguments.policy))
    diverged = np.array([score.diverged for score in scores])
    gains = np.array([score.psnr - score.curve[0] for score in scores])
    falls = np.array([score.curve.max() - score.psnr for score in scores])
    masks = np.array([case.conditions["mask"] for case in cases.test])
    high = np.array([case.conditions["acceleration"] >= 8 for case in cases.test])
    groups = {mask: masks == mask for mask in sorted(set(masks))} | {"lines over ×8": (masks == "lines") & high}
    table("Mask", "Cases", "Diverged", "Gain over zero-filling", "Least", "Most lost since the best iteration")
    for name, part in groups.items():
        figures = (f"{gains[part].mean():+.2f}", f"{gains[part].min():+.2f}", f"{falls[part].max():.2f}")
        row(name, part.sum(), diverged[part].sum(), *figures)


if __name__ == "__main__":
    main()
