"""Algorithm 1 of TFPnP (Wei et al., "Tuning-free plug-and-play proximal algorithm", ICML 2020)."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from tfpnp import batches, ranks
from tfpnp.agents import losses
from tfpnp.agents.buffers import Replay, StateBuffer, Transitions
from tfpnp.agents.critic import Critic, critics_view
from tfpnp.agents.settings import AgentSettings, Gradient
from tfpnp.data.examples import Examples
from tfpnp.envs.task import Episodes, Task
from tfpnp.training.optimisation import joint_step
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.tuning.actor import Actor, squash

WARM_UP = 20  # The critic first gets the replays of this many gradient steps.


@dataclass(frozen=True)
class Step:
    """One step of the samples that were still running, which are at `positions` of the batch."""

    positions: Tensor
    taken: Tensor
    transitions: Transitions
    after: Episodes
    goes_on: Tensor


class Learner:
    """The actor, the critic and its target, their buffers and their optimisers."""

    def __init__(self, task: Task, actor: Actor, settings: AgentSettings, device: torch.device) -> None:
        self.task, self.actor, self.settings, self.device = task, actor.to(device), settings, device
        self.critic = Critic(actor.observation_shape, settings.width).to(device)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.buffer = StateBuffer(settings.buffer_size)
        self.replay = Replay(settings.replay_size, self.critic.view_shape).to(device)
        self.optimisers = {
            "tuning": Adam(actor.tuning.parameters(), settings.learning_rate, betas=(0.8, 0.99)),
            "stopping": Adam(actor.stopping.parameters(), settings.stop_learning_rate, betas=(0.9, 0.99)),
            "critic": Adam(self.critic.parameters(), settings.critic_learning_rate, betas=(0.9, 0.99)),
        }
        self.denoiser_passes = 0
        self.tuned = task.solver.denoiser if isinstance(task.solver.denoiser, TrainableDenoiser) else None

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        """What a checkpoint holds."""
        modules = {"actor": self.actor, "critic": self.critic, "target": self.target_critic, "replay": self.replay}
        optimisers = {f"{name}_optimiser": optimiser for name, optimiser in self.optimisers.items()}
        return {**modules, **optimisers, **(self.tuned.parts() if self.tuned else {})}

    @torch.no_grad()
    def prepare(self, examples: Sequence[Examples], rng: Generator, *, new_actor: bool) -> None:
        """From some first episodes, scale the networks' inputs and give the critic a start."""
        steps = [step for batch in self._begin(examples) for step in self._unroll(batch, None, rng)]
        views = torch.cat([view for step in steps for view in (step.transitions.view, step.transitions.next_view)])
        views = torch.cat(ranks.gather(views.cpu())).to(self.device)
        self.critic.standardise.fit(views)
        self.target_critic.standardise.fit(views)
        if new_actor:
            self.actor.standardise.fit(self._observation(views))
        with torch.enable_grad():
            for _ in range(WARM_UP * self.settings.replays):
                self._update_values(rng, 1.0, stopping=False)

    def begin_epoch(self) -> None:
        """Keep only what a checkpoint holds: no solver states, which are stale anyway, and the first rank's replay."""
        self.buffer.clear()
        self.replay.load_state_dict(ranks.gather({k: v.cpu() for k, v in self.replay.state_dict().items()})[0])

    @torch.no_grad()
    def collect(self, examples: Sequence[Examples], rng: Generator) -> dict[str, Tensor]:
        """Lines 3 to 9: play whole episodes, and keep every state from which a step can be taken."""
        steps: list[Step] = []
        for episodes in self._begin(examples):
            self.buffer.add(episodes)
            for step in self._unroll(episodes, None, rng):
                self.buffer.add(batches.take(step.after, ~step.transitions.ended))
                steps.append(step)
        return self._episode_means(steps, len(examples))

    def update(self, rng: Generator, rate: float, examples: Sequence[Examples] = ()) -> dict[str, Tensor]:
        """Lines 11 to 15: one gradient step, with the learning rates multiplied by `rate`.

        It starts from states in the buffer, or from the beginning of the examples if there are any.
        """
        starts = self._begin(examples) if examples else _joined(self.buffer.sample(self.settings.batch_size, rng))
        count, model_based = sum(map(len, starts)), self.settings.gradient is Gradient.model_based
        windows, returns, through_solver = [], [], []
        for batch in starts:
            with torch.set_grad_enabled(model_based):
                windows.append(self._unroll(batch, self.settings.window, rng))
                returns.append(self._returns(windows[-1]))
            if model_based:
                through_solver.append(self._slopes(windows[-1], returns[-1][0], count))
        steps = [step for window in windows for step in window]
        views = torch.cat([step.transitions.view.detach() for step in steps])
        departure = self.actor.departure(self._observation(views))
        if model_based:
            slopes = torch.cat(through_solver)
        else:
            noise = torch.cat([step.taken for step in steps]) - departure.detach()
            advantage = torch.cat([value for of_steps in returns for value in of_steps]) - self.target_critic(views)
            slopes = losses.model_free_slopes(noise / self.settings.action_noise, advantage)
        slopes = slopes - self.settings.pull * departure.detach()
        value = torch.cat([of_steps[0].detach() for of_steps in returns]).mean()
        logs = self._descend("tuning", losses.tuning_loss(departure, slopes / count, value), rate)
        if self.tuned:
            logs |= self.tuned.descend(rate)
        if examples and self.settings.window is None:
            logs |= self._episode_means(steps, count)
        for _ in range(self.settings.replays):
            logs |= self._update_values(rng, rate, stopping=self.actor.stops)
        return logs

    @torch.no_grad()
    def _episode_means(self, steps: list[Step], count: int) -> dict[str, Tensor]:
        totals = {
            "episodes/return": [step.transitions.reward for step in steps],
            "episodes/psnr": [self.task.psnr(step.after)[~step.goes_on] for step in steps],
            "episodes/iterations": [step.after.progress.iterations[~step.goes_on] for step in steps],
        }
        return {name: torch.cat(values).sum() / count for name, values in totals.items()}

    def _begin(self, examples: Sequence[Examples]) -> list[Episodes]:
        return [self.task.begin(batches.to_device(batch, self.device)) for batch in _joined(examples)]

    def _observation(self, view: Tensor) -> Tensor:
        return view[:, : self.actor.observation_shape[0]].detach()

    def _unroll(self, episodes: Episodes, length: int | None, rng: Generator) -> list[Step]:
        """Take one step, then more for as long as π₁ goes on, up to `length` in all."""
        steps: list[Step] = []
        positions = torch.arange(len(episodes), device=self.device)
        view = critics_view(self.task, episodes)
        while len(steps) != length and len(episodes):
            departure = self.actor.departure(self._observation(view)).detach()
            taken = departure + self.settings.action_noise * self._tensor(rng.standard_normal(departure.shape))
            taken.requires_grad_(torch.is_grad_enabled())
            action = squash(self.task.actions.default(episodes.progress.problem), taken)
            after, reward, ended = self.task.transition(episodes, action)
            self.denoiser_passes += len(after) * self.task.rules.iterations_per_step * self.task.solver.denoiser_calls
            closes_window = len(steps) + 1 == length  # Only there is the critic's slope needed.
            with torch.set_grad_enabled(torch.is_grad_enabled() and closes_window):
                next_view = critics_view(self.task, after)
            odds = self.actor.go_on_logit(self._observation(next_view)).detach()
            goes_on = ~ended & (self._tensor(rng.logistic(size=len(after))) < odds)
            steps.append(Step(positions, taken, Transitions(view, reward, next_view, ended), after, goes_on))
            self.replay.add(steps[-1].transitions)
            keep = goes_on.nonzero()[:, 0]
            episodes, view = after, next_view
            if len(keep) < len(after):
                positions, episodes, view = positions[keep], batches.take(after, keep), next_view[keep]
        return steps

    def _returns(self, window: list[Step]) -> list[Tensor]:
        """For each step, the discounted rewards from there to the window's end, plus the critic's value beyond it."""
        last = window[-1]
        ahead = torch.zeros(len(window[0].positions), device=self.device)
        if len(window) == self.settings.window:
            ahead = ahead.index_put((last.positions,), self._value_beyond(last.transitions))
        returns: list[Tensor] = []
        for step in reversed(window):
            returns.insert(0, step.transitions.reward + self.settings.discount * ahead[step.positions])
            ahead = ahead.index_put((step.positions,), returns[0])
        return returns

    def _value_beyond(self, transitions: Transitions) -> Tensor:
        """The target critic's value of the next state, which is zero once an episode has ended."""
        return torch.where(transitions.ended, 0, self.target_critic(transitions.next_view))

    def _slopes(self, window: list[Step], returns: Tensor, count: int) -> Tensor:
        """∇ₐQ for every action of the window, through the solver. The same pass gives a tuned denoiser its gradient."""
        actions = [step.taken for step in window]
        weights = list(self.tuned.module.parameters()) if self.tuned else []
        torch.autograd.backward(-returns.sum() / count, inputs=[*actions, *weights])
        slopes = -count * torch.cat([action.grad for action in actions])  # type: ignore[misc]
        owners = torch.cat([step.positions for step in window])
        return losses.limit_samples(slopes, owners, len(returns), self.settings.sample_gradient_limit)

    def _update_values(self, rng: Generator, rate: float, *, stopping: bool) -> dict[str, Tensor]:
        transitions = self.replay.sample(self.settings.replay_batch_size, rng)
        go_on_value = transitions.reward + self.settings.discount * self._value_beyond(transitions)
        logit = self.actor.go_on_logit(self._observation(transitions.view))
        target = logit.detach().sigmoid() * go_on_value
        logs = self._descend("critic", losses.critic_loss(self.critic(transitions.view), target), rate)
        if stopping:
            logs |= self._descend("stopping", losses.stop_loss(logit, go_on_value, self.settings.temperature), rate)
        with torch.no_grad():
            for slow, fast in zip(self.target_critic.parameters(), self.critic.parameters(), strict=True):
                slow.lerp_(fast, self.settings.target_rate)
        return logs

    def _descend(self, name: str, loss: Tensor, rate: float) -> dict[str, Tensor]:
        optimiser = self.optimisers[name]
        optimiser.zero_grad()
        loss.backward()
        return {f"losses/{name}": loss.detach(), f"gradient_norms/{name}": joint_step(optimiser, rate)}

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


def _joined(singles: Sequence[batches.Batch]) -> list[batches.Batch]:
    return [batches.join([singles[i] for i in group]) for group in batches.group_by_layout(singles)]
