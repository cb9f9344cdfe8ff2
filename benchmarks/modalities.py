"""Every built-in modality through each interface, at its defaults, on small and large images. Linux only.

python benchmarks/modalities.py [MODALITY...]

A solve is of one simulated problem, without calibration or checks: commands.py times the whole of MRI.
"""

import argparse
import tempfile
from functools import partial

import gymnasium
import torch
from commands import run
from protocol import row, table, timed

import tfpnp.envs  # noqa: F401
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.modality import MODALITIES, make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.loop import solve

SIDES = (64, 256)
ENVIRONMENTS, STEPS = 4, 3


def solving(name: str, side: int) -> list[str]:
    """The default policy's seconds, and the denoiser's share of them."""
    modality = make_modality(name, DataSettings(size=side))
    (case,) = evaluation_sets(modality=modality)[0].cases(1, seed=0)
    problem = case.example.problem
    solver, policy = choose_controller("admm", None, None, modality=modality.family, domain=modality.domain)
    solution, seconds = timed(partial(solve, solver, problem, policy), 1)
    call = timed(partial(solver.denoise, problem, problem.zero_filled, problem.working_noise), 2)[1]
    return [f"{seconds:.2f}", f"{100 * int(solution.iterations) * call / seconds:.0f} %"]


def steps_per_second(name: str, side: int) -> float:
    options = {"modality": name, "data": DataSettings(size=side), "flat_action": True, "relative_actions": True}
    envs = gymnasium.make_vec("tfpnp/PnP-v0", ENVIRONMENTS, **options)
    envs.reset(seed=0)
    defaults = torch.zeros(envs.action_space.shape)
    return ENVIRONMENTS / timed(partial(envs.step, defaults), STEPS)[1]


def command_seconds(name: str) -> float:
    """Of tfpnp-evaluate, with its start-up and its report, for the default policy alone on four cases of 64²."""
    with tempfile.TemporaryDirectory() as folder:
        settings = ["data.size=64", "cases=4", "baselines=[zero_filled]", f"hydra.run.dir={folder}"]
        return run("evaluate", f"modality={name}", *settings)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modalities", nargs="*", default=list(MODALITIES))
    names = parser.parse_args().modalities
    columns = [heading for side in SIDES for heading in (f"{side}²: seconds", "Denoiser", "Environment steps a second")]
    table("Modality", *columns, "Command: seconds")
    for name in names:
        cells = [cell for side in SIDES for cell in (*solving(name, side), f"{steps_per_second(name, side):.1f}")]
        row(f"`{name}`", *cells, f"{command_seconds(name):.1f}")


if __name__ == "__main__":
    main()
