"""Training a policy: data, validation and logging around the learner."""

import logging
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter

from tfpnp.agents.learner import Learner
from tfpnp.agents.settings import SIZE_NAMES, AgentSettings, PolicyTraining
from tfpnp.agents.validation import Validation
from tfpnp.data.dataset import Dataset, training_sets
from tfpnp.data.modality import Modality, make_modality
from tfpnp.denoisers import Denoiser, LearnedDenoiser, load_denoiser
from tfpnp.envs.compiling import Compiler
from tfpnp.envs.task import Task
from tfpnp.errors import InputError, require
from tfpnp.hardware import choose_device, is_accelerator
from tfpnp.solvers import Solver, solver_class
from tfpnp.training import checkpoints
from tfpnp.training.run import Trainer, exclusive, run
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.fit import Fit
from tfpnp.tuning.policy import FILE_NAME, Policy
from tfpnp.tuning.rules import Rules
from tfpnp.tuning.shipped import shipped_policy

log = logging.getLogger(__name__)


def train_policy(
    settings: PolicyTraining, folder: Path, solver: Solver | None = None, modality: Modality | None = None
) -> float:
    """Write the best policy to the folder, and return its validation score: mean PSNR less the step penalties.

    A solver object takes the place of `settings.solver` and `settings.denoiser`, and a modality object that of
    `settings.modality`.
    """
    with exclusive(folder):
        trainer = make_trainer(settings, folder, solver, modality)
        return run(trainer, trainer.settings, folder)


def make_trainer(
    settings: PolicyTraining, folder: Path, solver: Solver | None = None, modality: Modality | None = None
) -> "PolicyTrainer":
    """Turn the settings' names into objects.

    A resumed run takes its denoiser from its own best policy, so it goes on whatever has become of the original.
    It keeps its sizes too, on whatever device it goes on.
    """
    chosen = solver or settings.solver
    needs = (solver or solver_class(settings.solver)).needs_conditions
    modality = make_modality(modality or settings.modality, settings.data).suited_to(needs).scored_by(settings.reward)
    data, validation = training_sets(modality=modality)
    resumed = Policy.load(folder) if (folder / checkpoints.FILE_NAME).exists() else None
    if resumed:
        saved = checkpoints.saved_settings(folder)
        settings = settings.completed({name: (saved | saved["agent"])[name] for name in SIZE_NAMES})
    denoiser = None if resumed and resumed.denoiser else settings.denoiser and load_denoiser(settings.denoiser)

    start = resumed or settings.policy
    if start is None and any(item.is_measured for item in data.items):
        shipped = shipped_policy(chosen, denoiser, modality=modality.family, domain=modality.domain)
        start = shipped if shipped and not _difference(shipped, _with_rules_of(shipped, settings)) else None
    controller = None
    if start is None or start == "new":
        solver = _solver_for_new_policy(chosen, denoiser, modality)
    else:
        solver, controller = choose_controller(
            chosen, denoiser, start, modality=modality.family, domain=modality.domain
        )
    if not isinstance(controller, Policy | None):
        raise InputError(f"policy {settings.policy} is a {type(controller).__name__}; only a Policy can be fine-tuned")
    if controller:
        settings = _with_rules_of(controller, settings)
    if settings.flips:
        solver = solver.changed(flips=True)
    return PolicyTrainer(settings, solver, data, validation, controller, resumed=resumed is not None)


class PolicyTrainer(Trainer):
    """Trains a policy for a solver on a dataset.

    Args:
        start: The policy to fine-tune; or if the run is resumed, its best one, whose weights the checkpoint replaces.

    Attributes:
        settings: Those given, with the sizes that were left unset chosen for the device.
    """

    def __init__(
        self,
        settings: PolicyTraining,
        solver: Solver,
        data: Dataset,
        validation: Dataset,
        start: Policy | None = None,
        *,
        resumed: bool = False,
    ) -> None:
        self.device = choose_device(settings.device)
        compiler = Compiler(settings.compile, settings.cuda_graphs)
        compiler.check(self.device)
        gradient = settings.agent.gradient_for(differentiable=solver.denoiser.differentiable)
        sizes = settings.agent.sizes_for(gradient, accelerator=is_accelerator(self.device), fine_tuning=bool(start))
        self.settings = settings = settings.completed(sizes)
        self.solver = solver
        if settings.agent.denoiser_learning_rate:
            self.solver = solver.changed(denoiser=_trainable_denoiser(solver, settings.agent, self.device))
        self.data = data
        self.validation = Validation(validation.validation_cases(settings.validation_cases), self.device)
        log.info("Training on %d slices and validating on %d.", len(data.items), len(validation.items))

        torch.manual_seed(settings.seed)
        seen = data.fingerprints | validation.fingerprints | (start.seen if start else set())
        agent = settings.agent
        self.policy = Policy.untrained(
            self.solver, settings.rules, width=agent.width, stops=agent.stops, modality=data.modality.name, seen=seen
        )
        self.is_new = start is None
        if start and not resumed:
            self._take_over(start)
        log.info("The parameters are learned by the %s gradient.", gradient.replace("_", "-"))
        task = Task(self.solver, settings.rules, compiler)
        self.learner = Learner(task, self.policy.actor, data.draw_many, agent, self.device)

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
        self.learner.prepare(rng, new_actor=self.is_new)

    def step(self, step_in_epoch: int, rng: Generator, rate: float) -> dict[str, Tensor]:
        if step_in_epoch == 0:
            self.learner.begin_epoch()
        return self.learner.train_step(step_in_epoch, rng, rate)

    def denoiser_passes(self) -> int:
        passes = self.learner.denoiser_passes
        self.learner.denoiser_passes = 0
        return passes

    def validate(self, writer: SummaryWriter, step: int) -> float:
        self.policy.fit = Fit.of(self.solver, self.policy.fit.modality)  # A denoiser that is being tuned has changed.
        return self.validation.score(self.solver, self.policy, writer, step)

    def save_best(self, folder: Path) -> None:
        self.policy.save(folder / FILE_NAME)


def _solver_for_new_policy(chosen: str | Solver, denoiser: str | Denoiser | None, modality: Modality) -> Solver:
    """That of the shipped policy. Between a faster and a better denoiser, it is the better unless one is named."""
    choose = partial(choose_controller, chosen, policy=None, modality=modality.family, domain=modality.domain)
    solver, _ = choose(denoiser)
    if isinstance(chosen, str) and not denoiser and solver.denoiser is load_denoiser("unet_fast"):
        solver, _ = choose("unet_scans")
    return solver


def _trainable_denoiser(solver: Solver, agent: AgentSettings, device: torch.device) -> TrainableDenoiser:
    if not (isinstance(solver.denoiser, LearnedDenoiser) and solver.denoiser_calls):
        raise InputError(f"agent.denoiser_learning_rate is set, but {solver.name} calls no network that can be trained")
    return TrainableDenoiser(solver.denoiser.network(), device, agent.denoiser_learning_rate)


def _with_rules_of(start: Policy, settings: PolicyTraining) -> PolicyTraining:
    """A policy that is fine-tuned keeps its observation and its step limit, unless the run asks for others."""
    defaults = vars(Rules()), vars(PolicyTraining().rules)
    kept = {
        name: getattr(start.rules, name)
        for name in ("observation", "max_steps")
        if getattr(settings.rules, name) in (rules[name] for rules in defaults)
    }
    return replace(settings, rules=replace(settings.rules, **kept))


def _difference(start: Policy, settings: PolicyTraining) -> str:
    """The settings that a run must change for its policy to have the form of the one it starts from."""
    own = asdict(start.rules)
    other = asdict(settings.rules)
    changes = [f"rules.{key}={value}" for key, value in own.items() if key != "step_penalty" and other[key] != value]
    if start.actor.width != settings.agent.width:
        changes.append(f"agent.width={start.actor.width}")
    return " ".join(changes)
