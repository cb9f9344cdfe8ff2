"""Train a policy for D-GEC that also learns to keep the predicted error true.

python tools/train_dgec.py TRAINING_IMAGES VALIDATION_IMAGES RUN_FOLDER [--denoiser NAME] [--steps N] [--start RUN]

Rewarded by PSNR alone, a policy ends by telling the denoiser well under the true error on line masks. Here the
gradient of its parameters also has a term for that mismatch. The reward itself, and so the stop, stay as they are.
"""

import argparse
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches, storage
from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import make_trainer
from tfpnp.batches import Placed
from tfpnp.data.dataset import Dataset
from tfpnp.data.examples import Examples
from tfpnp.data.settings import DataSettings
from tfpnp.envs.task import Episodes, Task
from tfpnp.solvers import Solver, make_solver
from tfpnp.training import checkpoints
from tfpnp.training.optimisation import learning_rate_factor, safe_step
from tfpnp.training.run import exclusive, run
from tfpnp.transforms.algebra import power
from tfpnp.tuning.actor import squash
from tfpnp.tuning.observations import observe
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.progress import advance, begin
from tfpnp.tuning.rules import Observation, Rules

TOLERANCE = 0.2  # Of |log(predicted / true deviation)|.
FREE_STEPS = 2  # The first errors are all aliasing, which the denoiser removes better when told more.
BATCH_SIZE = 4

# A new policy first imitates this schedule, which was fitted by gradient descent to ten validation problems. From the
# defaults it would learn slowly, since momentum pays only together with less damping. Pairs are for the coarsest and
# the finest subbands.
KNOTS = (0, 3, 16)
FIRST_SCHEDULE = {
    "mu": (1.7, 0.77, 0.48),
    "eta": (0.81, 0.73, 0.67),
    "damping": (1.35, 0.91, 0.56),
    "momentum": (0.55, 0.63, 0.57),
    "dual_weight": (0.41, 0.59, 0.7),
    "leakage": (5.2, 2.5, 1.7),
    "persistence": (0.28, 0.18, 0.12),
    "colour": ((1.04, 0.96), (1.14, 0.88), (1.23, 0.81)),
    "divergence": ((0.73, 2.85), (0.65, 1.3), (0.57, 0.75)),
}
IMITATED_EPISODES = 16
IMITATION_STEPS = 300


@dataclass(frozen=True)
class ExactEpisodes(Episodes):
    """exact: the complex true image. Problems with estimated maps have none."""

    exact: Tensor | None


class PredictingTask(Task):
    """weight: in dB for each step, of the subbands' mean mismatch beyond the tolerance."""

    def __init__(self, solver: Solver, rules: Rules, weight: float) -> None:
        super().__init__(solver, rules)
        self.weight = weight

    def begin(self, examples: Examples) -> ExactEpisodes:
        return ExactEpisodes(**vars(super().begin(examples)), exact=examples.exact)

    def transition(self, episodes: ExactEpisodes, action: Tensor) -> tuple[Episodes, Tensor, Tensor]:
        after, reward, ended = super().transition(episodes, action)
        if after.exact is None:
            return after, reward, ended
        state = after.progress.state
        basis = self.solver.basis(state)
        error = basis.analyse(state.image + state.removed - after.exact).detach()
        true = (basis.mean(power(error), state.support) / after.progress.problem.components).sqrt()
        excess = ((state.noise / true).log().abs() - TOLERANCE).relu()
        mismatch = excess.mean((1, 2, 3)) * (state.count.flatten() > FREE_STEPS)
        return after, reward - self.weight * (mismatch - mismatch.detach()), ended


class OneLayout:
    """A source of problems that waits until it has a batch of one layout, which runs twice as fast as a mixed one."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.waiting: dict[Hashable, list[Examples]] = defaultdict(list)

    def __call__(self, count: int, rng: Generator, device: torch.device) -> list[Placed[Examples]]:
        if count > BATCH_SIZE:  # The first episodes scale the networks' inputs, so they must be of all kinds.
            return self.data.draw_many(count, rng, device)
        while True:
            example = self.data.draw(rng)
            layout = batches.layout(example)
            self.waiting[layout].append(example)
            if len(self.waiting[layout]) == count:
                batch = batches.join(self.waiting.pop(layout))
                return [Placed(torch.arange(count), batches.to_device(batch, device))]


def first_choices(iteration: int) -> dict[str, Tensor]:
    """Each is (1, 1, size)."""
    choices = {}
    for name, values in FIRST_SCHEDULE.items():
        ends = [np.interp(iteration, KNOTS, end) for end in np.reshape(values, (len(KNOTS), -1)).T]
        if len(ends) == 2:
            ends = np.geomspace(*ends, 4).repeat([4, 3, 3, 3])
        choices[name] = torch.tensor(ends, dtype=torch.float32).view(1, 1, -1)
    return choices


def imitate(policy: Policy, task: Task, data: Dataset, rng: Generator) -> None:
    """Scale the actor's inputs on episodes of the first schedule, and teach it that schedule."""
    choices = [first_choices(iteration) for iteration in range(task.rules.max_steps)]
    episodes = []
    for _ in range(IMITATED_EPISODES):
        progress, observations = begin(task.solver, data.draw(rng).problem), []
        for values in choices:
            observations.append(observe(task.solver, progress, task.rules))
            progress = advance(task.solver, progress, values, 1)
        episodes.append(torch.cat(observations))
    seen = torch.stack(episodes)
    policy.actor.standardise.fit(seen.flatten(0, 1))

    default = task.actions.default(progress.problem)
    wanted = {name: torch.cat([values[name] for values in choices]) for name in FIRST_SCHEDULE}
    optimiser = torch.optim.Adam(policy.actor.tuning.parameters(), 2e-3)
    for step in range(IMITATION_STEPS):
        # Each feature comes from any episode, so that the actor goes by the count of iterations alone.
        mixed = seen.gather(0, torch.randint(len(seen), (4, *seen.shape[1:])))
        found = task.actions.decode(squash(default, policy.actor.offset(mixed.flatten(0, 1))))
        loss = sum((found[name] / values.repeat(4, 1, 1) - 1).square().mean() for name, values in wanted.items())
        optimiser.zero_grad()
        loss.backward()
        safe_step(optimiser, learning_rate_factor(step, IMITATION_STEPS))


def settings_for(arguments: argparse.Namespace) -> PolicyTraining:
    data = DataSettings(
        path=arguments.training,
        val_path=arguments.validation,
        size=192,
        crop=80,
        truncation=2.0,
        outline_share=0.7,
        masks=["points", "points", "lines", "lines", "lines", "equispaced", "radial"],
        acceleration=[2.0, 10.0],
        noise=[0.0006, 0.08],
        coils=[1, 1, 1, 4, 4, 8, 8, 8],
        real_share=0.1,
        rough_share=0.45,
        calibrated_share=0.15,
        partial_fourier_share=0.05,
        transposed_share=0.4,
        filtered_share=0.15,
        correlated_share=0.2,
        noise_error=6,
    )
    return PolicyTraining(
        steps=arguments.steps,
        validate_every=20,
        validation_cases=1,
        seed=arguments.seed,
        device="cpu",
        data=data,
        rules=Rules(max_steps=22, step_penalty=0.03, further_actions=True, observation=Observation.residuals),
        agent=AgentSettings(
            buffer_size=0,
            batch_size=BATCH_SIZE,
            learning_rate=arguments.learning_rate,
            pull=0.0,
            discount=arguments.discount,
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training")
    parser.add_argument("validation")
    parser.add_argument("run", type=Path)
    parser.add_argument("--denoiser", default="unet_scans")
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--learning-rate", type=float, default=6e-4)
    parser.add_argument("--discount", type=float, default=0.98, help="under 1, early gains count for more")
    parser.add_argument("--weight", type=float, default=0.25, help="of the prediction's mismatch")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=Path, help="a run whose last actor to start from, whatever its denoiser")
    arguments = parser.parse_args()
    solver = make_solver("dgec", arguments.denoiser)
    with exclusive(arguments.run):
        trainer = make_trainer(settings_for(arguments), arguments.run, solver)
        trainer.learner.task = PredictingTask(solver, trainer.settings.rules, arguments.weight)
        trainer.learner.source = OneLayout(trainer.data)
        trainer.is_new = False
        if arguments.start:
            _, tensors = storage.load(arguments.start / checkpoints.FILE_NAME, "checkpoint")
            trainer.policy.actor.load_state_dict(storage.under("actor", tensors))
        elif not (arguments.run / checkpoints.FILE_NAME).exists():
            imitate(trainer.policy, trainer.learner.task, trainer.data, np.random.default_rng(arguments.seed))
        run(trainer, trainer.settings, arguments.run)


if __name__ == "__main__":
    main()
