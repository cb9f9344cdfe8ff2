"""D-GEC's policy against tuned PDS with the same denoiser, on 4- and 8-fold lines with 8 coils at 40 dB SNR.

python benchmarks/dgec_lines.py TEST_IMAGES VALIDATION_IMAGES
"""

from dgec_cases import HEADINGS, Cases, Comparison, lines, parser_for
from protocol import table

from tfpnp.solvers import make_solver
from tfpnp.tuning.choice import choose_controller

PDS_START = (16, 10)  # Step 500, and η = 0.063.


def main() -> None:
    arguments = parser_for(__doc__, cases=12).parse_args()
    dgec, policy = choose_controller("dgec", None, arguments.policy)
    pds = make_solver("pds", dgec.denoiser)
    table(*HEADINGS)
    for acceleration in (4, 8):
        cases = Cases.of(arguments, validation_cases=3, **lines(acceleration))
        comparison = Comparison(cases)
        comparison.add(f"×{acceleration}: D-GEC's policy", dgec, policy)
        comparison.add(f"×{acceleration}: PDS", pds, cases.tuned(pds, pds.iterations, PDS_START))


if __name__ == "__main__":
    main()
