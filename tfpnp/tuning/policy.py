"""A learned policy as a controller, and its file."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from tfpnp import storage
from tfpnp.denoisers import Denoiser, LearnedDenoiser
from tfpnp.errors import reading, require
from tfpnp.solvers import Parameter, Solver, make_solver
from tfpnp.solvers.admm import Admm
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.actor import Actor, squash
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.observations import observation_shape, observe
from tfpnp.tuning.progress import Choices, Progress
from tfpnp.tuning.rules import Rules

FILE_NAME = "policy.safetensors"


@dataclass(frozen=True)
class Fit:
    """What a policy was trained for."""

    solver: str
    observed: str
    cg_steps: int
    denoiser: str
    flips: bool = False

    @classmethod
    def of(cls, solver: Solver) -> "Fit":
        observed = " ".join([*solver.observed, *(name for name, _ in solver.observed_values)])
        return cls(solver.name, observed, solver.cg_steps, solver.denoiser.identity, getattr(solver, "flips", False))


class Policy(Controller):
    """A trained actor, with all that gives its inputs and outputs their meaning.

    denoiser: the network it was trained with, if it carries one.
    seen: fingerprints of the files that it was trained or validated on, which evaluation leaves out.
    """

    def __init__(
        self,
        actor: Actor,
        rules: Rules,
        actions: Actions,
        fit: Fit,
        *,
        denoiser: LearnedDenoiser | None = None,
        seen: Iterable[str] = (),
    ) -> None:
        self.actor, self.rules, self.actions, self.fit = actor, rules, actions, fit
        self.denoiser, self.seen = denoiser, frozenset(seen)
        self.max_iterations, self.iterations_per_step = rules.max_iterations, rules.iterations_per_step

    @classmethod
    def untrained(cls, solver: Solver, rules: Rules, *, width: int, stops: bool, seen: Iterable[str] = ()) -> "Policy":
        """A policy that runs the solver's defaults to the step limit."""
        actions = Actions.of(solver, rules)
        actor = Actor(observation_shape(solver, rules), actions.size, width=width, stops=stops)
        denoiser = solver.denoiser if isinstance(solver.denoiser, LearnedDenoiser) else None
        return cls(actor, rules, actions, Fit.of(solver), denoiser=denoiser, seen=seen)

    def check(self, solver: Solver) -> None:
        given = asdict(Fit.of(solver))
        for key, trained in asdict(self.fit).items():
            require(given[key] == trained, f"the policy was trained for {key} {trained}, not {given[key]}")

    def make_solver(self, solver: str | Solver, denoiser: str | Path | Denoiser | None = None) -> Solver:
        """The named solver as this policy knows it: with the denoiser it carries, unless another is given."""
        if isinstance(solver, str):
            solver = make_solver(solver, denoiser or self.denoiser)
            solver.cg_steps = self.fit.cg_steps
            if isinstance(solver, Admm):
                solver.flips = self.fit.flips
        else:
            solver = make_solver(solver, denoiser)
        self.check(solver)
        return solver

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor | None, Choices]:
        observation = observe(solver, progress, self.rules)
        actor = self.actor.to(observation.device)
        action = squash(self.actions.default(progress.problem), actor.departure(observation))
        return actor.go_on_logit(observation) < 0 if iteration else None, self.actions.decode(action)

    def save(self, path: Path) -> None:
        tensors = storage.prefixed("actor", self.actor.state_dict())
        description = {
            "fit": asdict(self.fit),
            "rules": asdict(self.rules),
            "parameters": [asdict(parameter) for parameter in self.actions.parameters],
            "actor": {"observation_shape": self.actor.observation_shape, "width": self.actor.width},
            "stops": self.actor.stops,
            "denoiser": self.denoiser and self.denoiser.architecture,
            "seen": sorted(self.seen),
        }
        if self.denoiser:
            tensors |= storage.prefixed("denoiser", self.denoiser.weights)
        storage.save(path, "policy", description, tensors)

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        """Read a policy file, or the best policy of a run folder."""
        path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
        description, tensors = storage.load(path, "policy")
        with reading(path), torch.device("meta"):
            rules = Rules(**description["rules"])
            actions = Actions(tuple(Parameter(**p) for p in description["parameters"]), rules.iterations_per_step)
            actor = Actor(action_size=actions.size, stops=description["stops"], **description["actor"])
            actor.load_state_dict(storage.under("actor", tensors), assign=True)
            architecture = description["denoiser"]
            denoiser = architecture and LearnedDenoiser(architecture, storage.under("denoiser", tensors))
            return cls(actor, rules, actions, Fit(**description["fit"]), denoiser=denoiser, seen=description["seen"])
