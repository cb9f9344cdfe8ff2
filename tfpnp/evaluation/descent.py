"""Each image's own best schedule, by gradient descent against its truth: a bound on what a policy can reach."""

import torch
from torch import Tensor

from tfpnp.data.examples import Examples
from tfpnp.solvers import Solver
from tfpnp.training.optimisation import learning_rate_factor, safe_step
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.actor import squash
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.observations import observe
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.progress import Choices, Progress, advance, begin

DESCENT_STEPS = 40
LEARNING_RATE = 0.05


class Descended(Controller):
    """The actions of a policy, run to its step limit on one example, then improved by Adam.

    The best schedule and stop that any step of the descent has met are kept, so it is never under the policy.
    """

    def __init__(self, solver: Solver, example: Examples, policy: Policy, steps: int = DESCENT_STEPS) -> None:
        self.actions: Actions = policy.actions
        self.iterations_per_step = policy.iterations_per_step
        first = begin(solver, example.problem)
        default = self.actions.default_for(first)
        departures = _played(solver, first, policy).requires_grad_()
        optimiser = torch.optim.Adam([departures], LEARNING_RATE, betas=(0.8, 0.95))
        best = -torch.inf
        for step in range(steps + 1):
            with torch.enable_grad():
                schedule, progress, curve = squash(default, departures), first, []
                for action in schedule:
                    choices = self.actions.choices_for(progress, action)
                    progress = advance(solver, progress, choices, self.iterations_per_step)
                    curve.append(example.psnr(solver.image(progress.state)))
                psnr, stop = torch.cat(curve).max(0)
                (departures.grad,) = torch.autograd.grad(-curve[-1].sum(), departures)
            if psnr > best:
                best, self.schedule = float(psnr.detach()), schedule[: int(stop) + 1].detach()
            safe_step(optimiser, learning_rate_factor(step, steps + 1))
        self.max_iterations = len(self.schedule) * self.iterations_per_step

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        return None, self.actions.choices_for(progress, self.schedule[iteration // self.iterations_per_step])


@torch.no_grad()
def _played(solver: Solver, progress: Progress, policy: Policy) -> Tensor:
    """(steps, 1, action size): the policy's departures from the defaults if it is never allowed to stop."""
    actor, default, departures = policy.actor.to(progress.problem.device), policy.actions.default_for(progress), []
    for _ in range(policy.rules.max_steps):
        departures.append(actor.offset(observe(solver, progress, policy.rules)))
        choices = policy.actions.choices_for(progress, squash(default, departures[-1]))
        progress = advance(solver, progress, choices, policy.iterations_per_step)
    return torch.stack(departures)
