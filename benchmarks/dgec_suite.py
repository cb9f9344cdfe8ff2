"""D-GEC against ADMM, each with its shipped policy, on the 26 measured cases. They take turns, and CPU time counts.

python benchmarks/dgec_suite.py DATA [--without TEXT] [--pictures FOLDER]
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from measured_suite import cases, recorded_bart, save_picture
from protocol import row, table

import tfpnp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--without", help="leave out the cases whose names hold this")
    parser.add_argument("--policy", type=Path, help="D-GEC's; by default the shipped one")
    parser.add_argument("--pictures", type=Path, help="a folder for a picture of each of D-GEC's results")
    arguments = parser.parse_args()
    policies = {"admm": None, "dgec": arguments.policy}
    bart = recorded_bart(arguments.data)
    found: dict[str, list] = {solver: [] for solver in policies}
    table("Case", "ADMM over BART", "Calls", "Seconds", "D-GEC over BART", "Calls", "Seconds")
    for name, protocol, kspace in cases(arguments.data):
        if arguments.without and arguments.without in name:
            continue
        for solver, policy in policies.items():
            denoiser = None if policy else "unet_scans"
            run = partial(tfpnp.reconstruct, kspace, solver=solver, denoiser=denoiser, policy=policy)
            if not found[solver]:  # The first run loads what the others need.
                run()
            began = time.process_time()
            result = run()
            seconds = time.process_time() - began
            found[solver].append([protocol.psnr(result.image) - bart[name], result.denoiser_calls, seconds])
        row(name, *(f"{value:.2f}" for rows in found.values() for value in rows[-1]))
        if arguments.pictures:
            save_picture(arguments.pictures / f"{name}.png", protocol.reference, result.image)
    admm, dgec = (np.array(rows) for rows in found.values())
    row("Mean", *(f"{value:.2f}" for value in (*admm.mean(0), *dgec.mean(0))))
    ratio = dgec[:, 2].sum() / admm[:, 2].sum()
    leads = dgec[:, 0] - admm[:, 0]
    print(f"\nD-GEC over ADMM: {leads.mean():+.2f} dB on average and {np.median(leads):+.2f} in the median,", end=" ")
    print(f"from {leads.min():+.2f} to {leads.max():+.2f}, in {ratio:.2f} times the time.")


if __name__ == "__main__":
    main()
