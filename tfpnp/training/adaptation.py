"""Fine-tuning a denoiser on the very measurements that it is to reconstruct, with no reference."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Adam

from tfpnp import batches
from tfpnp.denoisers import Denoiser, LearnedDenoiser, ModuleDenoiser
from tfpnp.errors import require
from tfpnp.physics.holdout import HeldOut, hold_out
from tfpnp.physics.problem import Problem
from tfpnp.solvers import Solver
from tfpnp.training.optimisation import safe_step
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve
from tfpnp.tuning.progress import Choices, Progress, advance, begin

ROUNDS = 4
STEPS_IN_A_ROUND = 6
LEARNING_RATE = 1e-4
TRAINING_SHARE = 0.1  # The more is held out, the less the problem resembles the one to be solved.
VALIDATION_SHARE = 0.07
TRAINED_ITERATIONS = 2  # That one gradient passes through.
MOST_SAMPLES = 4


def representatives(count: int) -> list[int]:
    """The positions in a stack to adapt on: the middles of at most MOST_SAMPLES equal parts."""
    parts = min(count, MOST_SAMPLES)
    return [(2 * part + 1) * count // (2 * parts) for part in range(parts)]


def require_adaptable(solver: Solver) -> None:
    denoiser = solver.denoiser
    require(solver.denoiser_calls, f"adapt fine-tunes the denoiser, but solver {solver.name} calls none")
    has_weights = isinstance(denoiser, ModuleDenoiser) and any(True for _ in denoiser.module.parameters())
    require(
        isinstance(denoiser, LearnedDenoiser) or (has_weights and denoiser.differentiable),
        f"adapt needs a trained network or a differentiable ModuleDenoiser, but {type(denoiser).__name__} has no "
        "weights to fine-tune",
    )


@torch.inference_mode(False)
@torch.no_grad()
def adapt_denoiser(solver: Solver, controller: Controller, problems: Sequence[Problem]) -> tuple[Solver, Controller]:
    """A solver with a fine-tuned copy of the denoiser, and its controller; or those given, if that is no better.

    Each step holds out other measurements, and lowers the error with which the solver predicts them. A further set is
    never trained on. Training ends once the error on it rises, and counts only if that error ends up lower than it was.
    The weights that are judged and kept lie halfway back to the first ones, which loses far more of what was learned
    by chance than of the gain (Wortsman et al. 2022).

    Args:
        problems: Of one sample each. The steps take them in turn.
    """
    require_adaptable(solver)
    cases = [_Case.of(solver, controller, problem) for problem in problems]
    cases = [case for case in cases if case.iterations and case.first_errors.any()]
    if not cases:
        return solver, controller
    denoiser, module = _trainable_copy(solver.denoiser, cases[0].validation.whole.device)
    student = solver.changed(denoiser=denoiser)
    optimiser = Adam(module.parameters(), LEARNING_RATE, (0.8, 0.99))
    first_weights = copy.deepcopy(module.state_dict())

    lenient = _ForAnyDenoiser(controller)
    best, best_errors = solver, torch.cat([case.first_errors / case.first_errors.sum() for case in cases])
    steps = ROUNDS * STEPS_IN_A_ROUND
    for step in range(steps):
        cases[step % len(cases)].backpropagate(student, seed=step + 1)
        safe_step(optimiser, min(1.0, 2 * (1 - step / steps)))
        optimiser.zero_grad()
        if (step + 1) % STEPS_IN_A_ROUND:
            continue
        candidate = solver.changed(denoiser=_halfway(denoiser, module, first_weights))
        errors = torch.cat([case.validate(candidate, lenient) / case.first_errors.sum() for case in cases])
        rise = errors - best_errors
        if not rise.sum() < rise.norm():  # By a standard error.
            break
        if errors.sum() < len(cases):
            best, best_errors = candidate, errors
    return (solver, controller) if best is solver else (best, lenient)


@dataclass(frozen=True)
class _Case:
    """One sample, and what the controller chose for it. Training replays those choices.

    Attributes:
        first_errors: The squared errors of the validation set with the denoiser as it was.
    """

    validation: HeldOut
    choices: Choices
    iterations: int
    first_errors: Tensor

    @classmethod
    def of(cls, solver: Solver, controller: Controller, problem: Problem) -> "_Case":
        # Tensors made in inference mode cannot enter a gradient, but their copies can.
        validation = hold_out(batches.map_tensors(torch.clone, problem), VALIDATION_SHARE)
        solution = solve(solver, validation.kept, controller)
        iterations = 0 if solution.diverged else int(solution.iterations)
        return cls(validation, solution.parameters, iterations, validation.squared_errors(solution.image)[0])

    def validate(self, solver: Solver, controller: Controller) -> Tensor:
        """The controller chooses anew, as it will for the result."""
        return self.validation.squared_errors(solve(solver, self.validation.kept, controller).image)[0]

    def backpropagate(self, solver: Solver, seed: int) -> None:
        """Through two late iterations. Steps take turns at which, so that a solver's flips are all trained for."""
        held_out = hold_out(self.validation.kept, TRAINING_SHARE, seed)
        trained = min(TRAINED_ITERATIONS, self.iterations)
        first = max(self.iterations - trained * (2 - seed % 2), 0)
        progress = advance(solver, begin(solver, held_out.kept), self.choices, first)
        with torch.enable_grad():
            choices = {name: values[:, first:] for name, values in self.choices.items()}
            progress = advance(solver, progress, choices, trained)
            loss = held_out.error(solver.image(progress.state)).log()
        require(loss.requires_grad, f"adapt needs a gradient, and none passes through solver {solver.name}")
        loss.backward()


def _trainable_copy(denoiser: Denoiser, device: torch.device) -> tuple[Denoiser, nn.Module]:
    trainable: TrainableDenoiser | ModuleDenoiser
    if isinstance(denoiser, LearnedDenoiser):
        trainable = TrainableDenoiser(denoiser.network(), device, LEARNING_RATE)
    else:
        assert isinstance(denoiser, ModuleDenoiser)
        trainable = copy.deepcopy(denoiser)
    return trainable, trainable.module.to(device).requires_grad_()


def _halfway(denoiser: Denoiser, module: nn.Module, first_weights: Mapping[str, Tensor]) -> Denoiser:
    """A frozen copy of the denoiser, whose module's weights are the mean of their present and first values."""
    weights = module.state_dict() | {name: (now + first_weights[name]) / 2 for name, now in module.named_parameters()}
    if isinstance(denoiser, LearnedDenoiser):
        return LearnedDenoiser(denoiser.architecture, weights)
    assert isinstance(denoiser, ModuleDenoiser)
    frozen = copy.deepcopy(denoiser)
    frozen.module.load_state_dict(weights)
    return frozen


class _ForAnyDenoiser(Controller):
    """A policy refuses any denoiser but its own. This one lets it drive a fine-tuned copy."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.max_iterations = controller.max_iterations
        self.iterations_per_step = controller.iterations_per_step

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor | None, Choices]:
        return self.controller.decide(solver, progress, iteration)
