"""Controllers that are blind to the solver's state: they follow the iteration and the noise level alone."""

from collections.abc import Iterable

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.actor import squash
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.fit import Fit
from tfpnp.tuning.progress import Choices, Progress


class FittedSchedule(Controller):
    """Offsets from the solver's defaults, one row for each iteration. `fit_schedule` makes one.

    It brings its denoiser and its solver's options along, so it serves as `policy=` wherever a trained policy does.

    Args:
        solver: The one that it drives.
        offsets: (iterations, numbers chosen), on the scale of a policy's unbounded output. Zeros give the defaults.
        further: The numbers include the solver's further parameters.
        modality: The name of the one that it was fitted on.
        seen: Fingerprints of the files that it was fitted on.
    """

    def __init__(
        self, solver: Solver, offsets: Tensor, *, further: bool = True, modality: str = "mri", seen: Iterable[str] = ()
    ) -> None:
        self.actions = chosen_actions(solver, further)
        self.offsets = torch.as_tensor(offsets, dtype=torch.float32)
        self.max_iterations = len(self.offsets)
        self.fit = Fit.of(solver, modality)
        self.denoiser = solver.denoiser
        self.seen = frozenset(seen)

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        offsets = self.offsets[iteration].to(progress.problem.device)
        return None, offset_choices(self.actions, progress.problem, offsets)


class ShiftedDefaults(Controller):
    """The defaults, moved by the same action at every iteration: a multiplier where a range is logarithmic."""

    def __init__(self, iterations: int, actions: Actions, shift: Tensor) -> None:
        self.max_iterations = iterations
        self.actions = actions
        self.shift = shift

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        default = self.actions.default(progress.problem)
        return None, self.actions.decode(default + self.shift.to(default.device))

    def __str__(self) -> str:
        before, after = self.actions.decode(-self.shift / 2), self.actions.decode(self.shift / 2)
        changes = []
        for parameter in self.actions.parameters:
            old, new = (float(values[parameter.name].mean()) for values in (before, after))
            changes.append(f"{parameter.name} " + (f"× {new / old:.2f}" if parameter.low > 0 else f"{new - old:+.2f}"))
        return ", ".join([*changes, f"{self.max_iterations} iterations"])


class Decay(Controller):
    """The usual hand-made schedule: strong denoising first, falling geometrically to the default."""

    FIRST = 2.0

    def __init__(self, iterations: int) -> None:
        self.max_iterations = iterations

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        factor = self.FIRST ** (1 - iteration / max(self.max_iterations - 1, 1))
        strengths = (parameter for parameter in solver.parameters if parameter.name == "eta")
        return None, {p.name: factor * p.default_for(progress.problem)[:, None] for p in strengths}


class Dpir(Controller):
    """The schedule of DPIR (Zhang et al. 2021), for the solver `hqs`.

    In 8 iterations η falls geometrically from 49/255 to the noise level σ, and μ = 0.23 max(σ, 0.01)² / η².
    """

    max_iterations = 8

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        noise = progress.problem.working_noise.reshape(-1, 1, 1)
        share = iteration / (self.max_iterations - 1)
        eta = (49 / 255) ** (1 - share) * noise**share
        return None, {"mu": 0.23 * (noise.clamp_min(0.01) / eta) ** 2, "eta": eta}


def chosen_actions(solver: Solver, further: bool) -> Actions:
    """Of one iteration."""
    return Actions(tuple(parameter for parameter in solver.parameters if further or not parameter.further), 1)


def offset_choices(actions: Actions, problem: Problem, offsets: Tensor) -> Choices:
    """The values that lie these offsets from the problem's defaults."""
    return actions.decode(squash(actions.default(problem), offsets))
