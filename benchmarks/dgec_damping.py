"""D-GEC's policy against the best fixed damping of both schemes, on the default mix of conditions.

python benchmarks/dgec_damping.py TEST_IMAGES VALIDATION_IMAGES
"""

from dgec_cases import HEADINGS, Cases, Comparison, parser_for
from protocol import table

from tfpnp.solvers import make_solver
from tfpnp.tuning.choice import choose_controller


def main() -> None:
    arguments = parser_for(__doc__, cases=40).parse_args()
    cases = Cases.of(arguments, validation_cases=4)
    steady, policy = choose_controller("dgec", None, arguments.policy)
    guarded = make_solver("dgec", "unet").changed(scheme="guarded", probes=True, flips=False, cg_steps=10)
    table(*HEADINGS)
    comparison = Comparison(cases)
    comparison.add("Policy", steady, policy)
    comparison.add("Steady", steady, cases.tuned(steady, steady.iterations))
    comparison.add("Guarded, with probes and `unet`", guarded, cases.tuned(guarded, guarded.iterations, start=(14,)))


if __name__ == "__main__":
    main()
