"""The decision process: one differentiable, batched transition for the learner and both environments."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.data.examples import Examples, Readout, psnr
from tfpnp.solvers import Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.observations import observe
from tfpnp.tuning.progress import Progress, advance, begin
from tfpnp.tuning.rules import Rules


@dataclass(frozen=True)
class Episodes:
    """Reconstructions under way, with the true images that reward them. scored: the image as it is read out."""

    progress: Progress
    truth: Tensor
    peak: Tensor
    readout: Readout
    scored: Tensor

    def __len__(self) -> int:
        return len(self.progress)

    @property
    def examples(self) -> Examples:
        return Examples(self.progress.problem, self.truth, self.peak, self.readout)


class Task:
    """A solver under the rules of an episode.

    Stopping ends an episode with no reward and no computation, so only going on needs a transition.
    """

    def __init__(self, solver: Solver, rules: Rules) -> None:
        self.solver, self.rules, self.actions = solver, rules, Actions.of(solver, rules)

    def begin(self, examples: Examples) -> Episodes:
        progress = begin(self.solver, examples.problem)
        scored = examples.read_out(self.solver.image(progress.state))
        return Episodes(progress, examples.truth, examples.peak, examples.readout, scored)

    def observe(self, episodes: Episodes) -> Tensor:
        return observe(self.solver, episodes.progress, self.rules)

    def psnr(self, episodes: Episodes) -> Tensor:
        return psnr(episodes.scored, episodes.truth, episodes.peak)

    def transition(self, episodes: Episodes, action: Tensor) -> tuple[Episodes, Tensor, Tensor]:
        """One step with a (batch, size) action: the new episodes, the reward, and which have ended.

        The reward is the gain in PSNR less the step penalty. The step limit, divergence and the solver's own stop
        are terminal.
        """
        progress = advance(self.solver, episodes.progress, self.actions.decode(action), self.rules.iterations_per_step)
        scored = episodes.examples.read_out(self.solver.image(progress.state))
        after = replace(episodes, progress=progress, scored=scored)
        reward = self.psnr(after) - self.psnr(episodes) - self.rules.step_penalty
        return after, reward, torch.logical_or(progress.finished, progress.iterations >= self.rules.max_iterations)
