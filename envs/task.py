"""The decision process: one differentiable, batched transition for the learner and both environments."""

from dataclasses import dataclass, replace

from torch import Tensor

from tfpnp import batches
from tfpnp.batches import Batch, Placed
from tfpnp.data.examples import Examples, Readout, psnr
from tfpnp.envs.compiling import Compiler
from tfpnp.hardware import is_accelerator
from tfpnp.solvers import Solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.observations import observe
from tfpnp.tuning.progress import Progress, advance, begin
from tfpnp.tuning.rules import Rules


@dataclass(frozen=True)
class Episodes:
    """Reconstructions under way, with the true images that reward them.

    Attributes:
        scored: The current image, as it is read out for scoring.
    """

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

    Args:
        compiler: What to wrap the transition and the observation in; by default nothing.
    """

    def __init__(self, solver: Solver, rules: Rules, compiler: Compiler | None = None) -> None:
        self.solver = solver
        self.rules = rules
        self.actions = Actions.of(solver, rules)
        self.compiler = compiler or Compiler()
        self.transition = self.compiler(self.transition)  # type: ignore[method-assign]
        self.observe = self.compiler(self.observe)  # type: ignore[method-assign]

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
        choices = self.actions.choices_for(episodes.progress, action)
        progress = advance(self.solver, episodes.progress, choices, self.rules.iterations_per_step)
        scored = episodes.examples.read_out(self.solver.image(progress.state))
        after = replace(episodes, progress=progress, scored=scored)
        reward = self.psnr(after) - self.psnr(episodes) - self.rules.step_penalty
        ended = progress.finished | (progress.iterations >= self.rules.max_iterations)
        return after, reward, ended


def worth_computing(part: Placed[Batch], running: Tensor) -> Placed[Batch]:
    """The episodes to step, given which places are running.

    A CPU pays for each sample, so it gets only those that run. An accelerator pays for each wait and each new shape,
    so it gets the whole batch, and the caller ignores the results of the rest.
    """
    if is_accelerator(running.device):
        return part
    chosen = running[part.places]
    return batches.select(part, chosen, int(chosen.sum()))
