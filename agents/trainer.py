"""Training a policy: data, validation and logging around the learner."""

import copy
import logging
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter

from tfpnp.agents.learner import Learner
from tfpnp.agents.settings import AgentSettings, Gradient, PolicyTraining
from tfpnp.data.dataset import training_sets
from tfpnp.denoisers import LearnedDenoiser
from tfpnp.envs.task import Task
from tfpnp.errors import InputError, require
from tfpnp.evaluation.figures import comparison_figure, schedule_figure
from tfpnp.evaluation.scoring import Method, score_cases
from tfpnp.hardware import choose_device
from tfpnp.solvers import Solver, make_solver
from tfpnp.solvers.admm import Admm
from tfpnp.training import checkpoints
from tfpnp.training.run import Trainer, run
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.tuning.policy import FILE_NAME, Fit, Policy
from tfpnp.tuning.shipped import load_policy, shipped_policy

log = logging.getLogger(__name__)

FIRST_EPISODES = 16


def train_policy(settings: PolicyTraining, folder: Path, solver: Solver | None = None) -> float:
    """Write the best policy to the folder, and return its validation score: mean PSNR less the step penalties.

    A solver object takes the place of `settings.solver` and `settings.denoiser`.
    """
    resumed = Policy.load(folder) if (folder / checkpoints.FILE_NAME).exists() else None
    return run(PolicyTrainer(settings, solver, resumed), settings, folder)


class PolicyTrainer(Trainer):
    """A resumed run takes its denoiser from its own best policy, so it goes on whatever has become of the original."""

    def __init__(self, settings: PolicyTraining, solver: Solver | None = None, resumed: Policy | None = None) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        chosen, start = solver or settings.solver, resumed
        if not resumed and settings.policy and settings.policy != "new":
            start = load_policy(settings.policy, chosen, settings.denoiser)
        denoiser = None if resumed and resumed.denoiser else settings.denoiser
        self.solver = (start.make_solver if start else make_solver)(chosen, denoiser)
        self.data, validation = training_sets(settings.data.suited_to(self.solver))
        if not (resumed or settings.policy) and self.data.has_scans:
            shipped = shipped_policy(chosen, denoiser)
            if shipped and not _difference(shipped, settings):
                start, self.solver = shipped, shipped.make_solver(chosen, denoiser)
        self.solver = copy.copy(self.solver)  # The caller's stays as it is.
        if settings.flips:
            if not isinstance(self.solver, Admm):
                raise InputError(f"flips are for solver admm, not {self.solver.name}")
            self.solver.flips = True
        if settings.agent.denoiser_learning_rate:
            self.solver.denoiser = _trainable_denoiser(self.solver, settings.agent, self.device)
        self.validation = list(validation.cases(settings.validation_cases))
        log.info("Training on %d slices and validating on %d.", len(self.data.items), len(validation.items))

        torch.manual_seed(settings.seed)
        seen = self.data.fingerprints | validation.fingerprints | (start.seen if start else set())
        agent = settings.agent
        self.policy = Policy.untrained(self.solver, settings.rules, width=agent.width, stops=agent.stops, seen=seen)
        self.is_new = start is None
        if start and not resumed:
            self._take_over(start)
        if agent.gradient is Gradient.model_based and not self.solver.denoiser.differentiable:
            log.info("The denoiser has no gradient, so the parameters are learned by the model-free one.")
            # Its advantages are standardised within a batch, which a few states are too few for.
            episodes, batch_size = max(agent.episodes, 8), max(agent.batch_size, 8)
            agent = replace(agent, gradient=Gradient.model_free, episodes=episodes, batch_size=batch_size)
        self.learner = Learner(Task(self.solver, settings.rules), self.policy.actor, agent, self.device)

    def _take_over(self, start: Policy) -> None:
        """Copy the weights of the policy to fine-tune."""
        difference = _difference(start, self.settings)
        require(not difference, f"the policy to fine-tune needs {difference}")
        require(
            start.actions == self.policy.actions,
            "the policy to fine-tune needs the parameters that its solver once had",
        )
        log.info("Fine-tuning %s.", self.settings.policy or "the shipped policy")
        self.policy.actor.load_state_dict(start.actor.state_dict())

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        return self.learner.parts()

    def prepare(self, rng: Generator) -> None:
        self.learner.prepare([self.data.draw(rng) for _ in range(FIRST_EPISODES)], rng, new_actor=self.is_new)

    def step(self, step_in_epoch: int, rng: Generator, rate: float) -> dict[str, Tensor]:
        agent, logs = self.learner.settings, {}
        if step_in_epoch == 0:
            self.learner.begin_epoch()
        if not agent.buffer_size:
            return self.learner.update(rng, rate, [self.data.draw(rng) for _ in range(agent.batch_size)])
        if step_in_epoch % agent.updates == 0:
            logs = self.learner.collect([self.data.draw(rng) for _ in range(agent.episodes)], rng)
        return logs | self.learner.update(rng, rate)

    def denoiser_passes(self) -> int:
        passes, self.learner.denoiser_passes = self.learner.denoiser_passes, 0
        return passes

    def validate(self, writer: SummaryWriter, step: int) -> float:
        self.policy.fit = Fit.of(self.solver)  # A denoiser that is being tuned has changed.
        scores = score_cases(Method("learned", self.solver, lambda case: self.policy), self.validation, self.device)
        means = {name: np.mean([getattr(s, name) for s in scores]) for name in ("psnr", "ssim", "iterations")}
        for name, mean in means.items():
            writer.add_scalar(f"validation/{name}", mean, step)
        writer.add_figure("validation/schedules", schedule_figure({"learned": scores}), step, close=False)
        for number, (case, score) in enumerate(zip(self.validation[:2], scores, strict=False)):
            writer.add_figure(f"validation/case_{number}", comparison_figure(case, [score]), step, close=False)
        rules = self.settings.rules
        return float(means["psnr"] - rules.step_penalty * means["iterations"] / rules.iterations_per_step)

    def save_best(self, folder: Path) -> None:
        self.policy.save(folder / FILE_NAME)


def _trainable_denoiser(solver: Solver, agent: AgentSettings, device: torch.device) -> TrainableDenoiser:
    require(agent.gradient is Gradient.model_based, "fine-tuning the denoiser needs agent.gradient=model_based")
    if not (isinstance(solver.denoiser, LearnedDenoiser) and solver.denoiser_calls):
        raise InputError(f"agent.denoiser_learning_rate is set, but {solver.name} calls no network that can be trained")
    return TrainableDenoiser(solver.denoiser.network(), device, agent.denoiser_learning_rate)


def _difference(start: Policy, settings: PolicyTraining) -> str:
    """The settings that a run must change for its policy to have the form of the one it starts from."""
    own, other = asdict(start.rules), asdict(settings.rules)
    changes = [f"rules.{key}={value}" for key, value in own.items() if key != "step_penalty" and other[key] != value]
    return " ".join(changes + [f"agent.width={start.actor.width}"] * (start.actor.width != settings.agent.width))
