"""Start a policy that observes residuals from one that trusts the noise level.

The teacher is told the true level. The student learns to choose the same parameters when it is told a wrong one, for
the scan as it is and transposed. Its stop is left untrained. Fine-tune it with `train.py policy=OUTPUT`.

python tools/distil_policy.py TEACHER DENOISER IMAGES VALIDATION_IMAGES OUTPUT
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf
from tqdm import trange

from tfpnp import batches
from tfpnp.data.dataset import training_sets
from tfpnp.data.settings import DataSettings
from tfpnp.solvers import make_solver
from tfpnp.tuning.actor import squash
from tfpnp.tuning.observations import observe
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.progress import advance, begin
from tfpnp.tuning.rules import Observation, Rules
from tfpnp.tuning.spectrum import Spectrum

EPISODES, STEPS, EXPLORATION = 1000, 14, 0.05
RULES = Rules(max_steps=20, further_actions=True, observation=Observation.residuals)
# ADMM's five single parameters, then `colour` with the subbands of row and column differences swapped.
TRANSPOSED = [*range(6), *(first + offset for first in (6, 9, 12, 15) for offset in (1, 0, 2))]

parser = argparse.ArgumentParser(description=__doc__)
for name in ("teacher", "denoiser", "images", "validation_images", "output"):
    parser.add_argument(name)
arguments = parser.parse_args()

mix = OmegaConf.to_container(OmegaConf.load(Path(__file__).parents[1] / "conf/data/scans.yaml"))
changes = {"path": arguments.images, "val_path": arguments.validation_images, "noise_error": 1, "transposed_share": 0}
data, _ = training_sets(DataSettings(**mix | changes))
solver, teacher = make_solver("admm", arguments.denoiser), Policy.load(arguments.teacher)
torch.manual_seed(0)
student, rng = Policy.untrained(solver, RULES, width=128, stops=True), np.random.default_rng(0)


def lesson(progress, action):
    """What the student sees when told a wrong level, its default action then, and the action that it should take."""
    factor = mix["noise_error"] ** rng.uniform(-1, 1)
    told = replace(progress, problem=replace(progress.problem, noise_std=factor * progress.problem.noise_std))
    return observe(solver, told, RULES), student.actions.default(told.problem), action


def transposed(progress):
    return batches.map_tensors(lambda values: values.mT if values.ndim >= 4 else values, progress)


lessons = []
with torch.no_grad():
    for _ in trange(EPISODES, mininterval=10):
        progress = begin(solver, data.draw(rng).problem)
        spectrum = Spectrum.of(transposed(progress).problem)
        for _ in range(STEPS):
            within_limit = replace(progress, iterations=progress.iterations.clamp_max(teacher.max_iterations - 1))
            offset = teacher.actor.offset(observe(solver, within_limit, teacher.rules))
            default = teacher.actions.default(progress.problem)
            action = squash(default, offset)
            lessons.append(lesson(progress, action))
            lessons.append(lesson(replace(transposed(progress), spectrum=spectrum), action[:, TRANSPOSED]))
            explored = squash(default, offset + EXPLORATION * torch.randn_like(offset))
            progress = advance(solver, progress, teacher.actions.decode(explored), 1)

observations, defaults, actions = map(torch.cat, zip(*lessons, strict=True))
student.actor.standardise.fit(observations)
optimiser = torch.optim.AdamW(student.actor.tuning.parameters(), weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=8000)
for _ in range(schedule.total_steps):
    some = torch.randint(len(actions), (256,))
    error = squash(defaults[some], student.actor.offset(observations[some])) - actions[some]
    optimiser.zero_grad()
    error.abs().mean().backward()
    optimiser.step()
    schedule.step()
print("Mean error of each action:", error.detach().abs().mean(0).numpy().round(3))
student.save(Path(arguments.output))
