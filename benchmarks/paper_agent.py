"""Show that `agent=paper` learns both its parameters and its stop, from poor defaults.

python benchmarks/paper_agent.py RUN_FOLDER [OVERRIDE...]

The defaults are μ = 0.5 and η = 35/255 at any noise level. A step costs 0.3 dB, so that stopping matters. Scores
are on the test images: PSNR less the step penalties.
"""

import argparse
import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf
from protocol import row, table

from tfpnp.agents.settings import PolicyTraining
from tfpnp.agents.trainer import train_policy
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.examples import in_batches
from tfpnp.solvers import make_solver
from tfpnp.solvers.admm import Admm
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy

PAPER = Path(__file__).parents[1] / "conf" / "agent" / "paper.yaml"
SMALL_PROBLEMS = ["data.size=32", "data.crop=null", "data.coils=[1]", "rules.step_penalty=0.3"]


class PoorlyTuned(Admm):
    parameters = (
        replace(Admm.parameters[0], default=0.5, noise_power=0),
        replace(Admm.parameters[1], default=35 / 255, noise_power=0),
        *Admm.parameters[2:],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    overrides = OmegaConf.from_dotlist(SMALL_PROBLEMS + arguments.overrides)
    settings = OmegaConf.to_object(OmegaConf.merge(PolicyTraining, OmegaConf.load(PAPER), overrides))
    solver = PoorlyTuned(make_solver("admm").denoiser)
    train_policy(settings, arguments.folder, solver)

    rules = settings.rules
    learned = Policy.load(arguments.folder)
    controllers = {"poor defaults": Schedule(rules.max_iterations), "learned parameters and stop": learned}
    for steps in range(1, rules.max_steps + 1):
        fixed = controllers[f"learned parameters, {steps} steps"] = copy.deepcopy(learned)
        fixed.actor.stops = False
        fixed.max_iterations = steps * rules.iterations_per_step
    examples = [case.example for case in evaluation_sets(settings.data)[0].test_cases(None, 0)[1]]
    batches = [batch for _, batch in in_batches(examples, torch.device("cpu"))]
    table("Method", "Score", "PSNR", "Iterations", "Fewest", "Most")
    for name, controller in controllers.items():
        solutions = [solve(solver, batch.problem, controller) for batch in batches]
        psnr = np.concatenate([batch.psnr(one.image) for batch, one in zip(batches, solutions, strict=True)]).mean()
        iterations = np.concatenate([one.iterations for one in solutions])
        score = psnr - rules.step_penalty * iterations.mean() / rules.iterations_per_step
        row(name, f"{score:.2f}", f"{psnr:.2f}", f"{iterations.mean():.1f}", iterations.min(), iterations.max())


if __name__ == "__main__":
    main()
