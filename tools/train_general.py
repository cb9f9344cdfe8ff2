"""Train the general policy on the problems of operator_mix.py. Run it again to resume.

python tools/train_general.py TRAINING_IMAGES VALIDATION_IMAGES RUN_FOLDER
"""

import argparse
from pathlib import Path

from operator_mix import GROUP, InGroups, OperatorMix

from tfpnp.agents import learner
from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import PolicyTrainer
from tfpnp.data.dataset import training_sets
from tfpnp.data.settings import DataSettings
from tfpnp.solvers import make_solver
from tfpnp.training.run import run
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Observation, Rules

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("training")
parser.add_argument("validation")
parser.add_argument("folder", type=Path)
parser.add_argument("--denoiser", default="unet_general")
parser.add_argument("--policy", help="a run to go on from")
parser.add_argument("--steps", type=int, default=680)
parser.add_argument("--crop", type=int, default=48)
parser.add_argument("--learning-rate", type=float, default=1e-3)
parser.add_argument("--step-penalty", type=float, default=0.04)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

settings = PolicyTraining(
    steps=arguments.steps,
    validate_every=150,
    validation_cases=10,
    seed=arguments.seed,
    policy=arguments.policy,
    data=DataSettings(arguments.training, arguments.validation, size=None, crop=arguments.crop, noise_error=5),
    rules=Rules(
        max_steps=16, step_penalty=arguments.step_penalty, further_actions=True, observation=Observation.spectrum
    ),
    agent=AgentSettings(
        batch_size=GROUP,
        buffer_size=0,
        replay_size=8192,
        pull=0.002,
        sample_gradient_limit=2,
        learning_rate=arguments.learning_rate,
    ),
)
learner.FIRST_EPISODES = 72  # They set the scale of each observation, so they must cover the mix.
solver = make_solver("admm", arguments.denoiser).changed(cg_steps=10, flips=True)
data, validation = training_sets(settings.data, modality=OperatorMix())
start = arguments.policy and Policy.load(arguments.policy)
trainer = PolicyTrainer(settings, solver, InGroups(data.items, data.modality), validation, start)
print(f"Best validation score: {run(trainer, trainer.settings, arguments.folder):.2f} dB.")
