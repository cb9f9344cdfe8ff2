"""Every solver at its defaults on measured scans with 4-fold points, by the protocol of measured_suite.py.

python benchmarks/solvers.py MULTI_COIL_SCAN SINGLE_COIL_SCAN [SOLVER...]
"""

import argparse
from functools import partial
from pathlib import Path

from protocol import Protocol, row, table, timed

import tfpnp
from tfpnp.solvers import SOLVERS, make_solver
from tfpnp.tuning.controllers import Schedule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs=2)
    parser.add_argument("solvers", nargs="*", default=list(SOLVERS))
    arguments = parser.parse_args()
    protocols = [Protocol.read(path) for path in arguments.scans]
    table("Solver", "Gain over zero-filling (dB)", "Iterations", "Denoiser calls", "Seconds")
    for name in arguments.solvers:
        protocol = protocols[bool(SOLVERS[name].needs_conditions)]
        kspace = protocol.undersampled("points", 4)
        solver = make_solver(name, "unet_fast")
        run = partial(tfpnp.reconstruct, kspace, solver=solver, policy=Schedule(solver.iterations))
        result, seconds = timed(run, 0)
        gain = protocol.psnr(result.image) - protocol.zero_filled(kspace)
        label = f"`{name}`" + " (one coil)" * bool(SOLVERS[name].needs_conditions)
        row(label, f"{gain:.2f}", result.iterations, result.denoiser_calls, f"{seconds:.1f}")


if __name__ == "__main__":
    main()
