"""A learned policy as a controller, and its file."""

import copy
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from tfpnp import storage
from tfpnp.denoisers import Denoiser, LearnedDenoiser
from tfpnp.errors import reading
from tfpnp.solvers import Parameter, Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.actor import Actor, squash
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.fit import Fit
from tfpnp.tuning.observations import observation_shape, observe
from tfpnp.tuning.progress import Choices, Progress
from tfpnp.tuning.rules import Rules

FILE_NAME = "policy.safetensors"


class Policy(Controller):
    """A trained actor, with all that gives its inputs and outputs their meaning."""

    fit: Fit

    def __init__(
        self,
        actor: Actor,
        rules: Rules,
        actions: Actions,
        fit: Fit,
        *,
        denoiser: Denoiser | None = None,
        seen: Iterable[str] = (),
    ) -> None:
        self.actor = actor
        self.rules = rules
        self.actions = actions
        self.fit = fit
        self.denoiser = denoiser
        self.seen = frozenset(seen)
        self.max_iterations = rules.max_iterations
        self.iterations_per_step = rules.iterations_per_step
        self._copies: dict[torch.device, Actor] = {}

    @classmethod
    def untrained(
        cls, solver: Solver, rules: Rules, *, width: int, stops: bool, modality: str = "mri", seen: Iterable[str] = ()
    ) -> "Policy":
        """A policy that runs the solver's defaults to the step limit."""
        actions = Actions.of(solver, rules)
        actor = Actor(observation_shape(solver, rules), actions.size, width=width, stops=stops)
        return cls(actor, rules, actions, Fit.of(solver, modality), denoiser=solver.denoiser, seen=seen)

    def with_denoiser(self, denoiser: Denoiser) -> "Policy":
        policy = copy.copy(self)
        policy.denoiser = denoiser
        return policy

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor | None, Choices]:
        observation = observe(solver, progress, self.rules)
        actor = self._actor_on(observation.device, refresh=iteration == 0)
        action = squash(self.actions.default_for(progress), actor.offset(observation))
        return actor.go_on_logit(observation) < 0 if iteration else None, self.actions.choices_for(progress, action)

    def _actor_on(self, device: torch.device, *, refresh: bool) -> Actor:
        """The actor, or a copy if it is elsewhere: a policy may be shared, so it is never moved."""
        if self.actor.standardise.mean.device == device:
            return self.actor
        if refresh or device not in self._copies:
            self._copies[device] = copy.deepcopy(self.actor).to(device)
        return self._copies[device]

    def save(self, path: Path) -> None:
        """The file carries the denoiser if that is a trained network."""
        network = self.denoiser if isinstance(self.denoiser, LearnedDenoiser) else None
        tensors = storage.prefixed("actor", self.actor.state_dict())
        description = {
            "fit": asdict(self.fit),
            "rules": asdict(self.rules),
            "parameters": [asdict(parameter) for parameter in self.actions.parameters],
            "actor": {"observation_shape": self.actor.observation_shape, "width": self.actor.width},
            "stops": self.actor.stops,
            "denoiser": network and network.architecture,
            "seen": sorted(self.seen),
        }
        if network:
            tensors |= storage.prefixed("denoiser", network.weights)
        storage.save(path, "policy", description, tensors)

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        """Read a policy file, or the best policy of a run folder."""
        path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
        description, tensors = storage.load(path, "policy")
        with reading(path), torch.device("meta"):
            rules = Rules(**description["rules"])
            parameters = tuple(Parameter(**parameter) for parameter in description["parameters"])
            actions = Actions(parameters, rules.iterations_per_step, rules.relative)
            actor = Actor(action_size=actions.size, stops=description["stops"], **description["actor"])
            actor.load_state_dict(storage.under("actor", tensors), assign=True)
            architecture = description["denoiser"]
            denoiser = architecture and LearnedDenoiser(architecture, storage.under("denoiser", tensors))
            return cls(actor, rules, actions, Fit(**description["fit"]), denoiser=denoiser, seen=description["seen"])
