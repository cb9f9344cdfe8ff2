"""The actor-critic of TFPnP (Wei et al., "Tuning-free plug-and-play proximal algorithm", ICML 2020).

Line numbers are those of the paper's Algorithm 1. docs/training.md lists where the defaults depart from it.
"""

import copy
from collections.abc import Callable, Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from tfpnp import ranks
from tfpnp.agents import losses
from tfpnp.agents.buffers import Replay, StateBuffer, Transitions
from tfpnp.agents.critic import Critic, unprivileged
from tfpnp.agents.estimators import model_based_gradient, model_free_gradient
from tfpnp.agents.rollouts import Rollout, roll_out
from tfpnp.agents.settings import AgentSettings, Gradient
from tfpnp.batches import Placed
from tfpnp.data.examples import Examples
from tfpnp.envs.task import Episodes, Task
from tfpnp.training.optimisation import joint_step
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.tuning.actor import Actor

FIRST_EPISODES = 16
WARM_UP = 20  # The critic first gets the replays of this many gradient steps.

Logs = dict[str, Tensor]
# Draws that many new problems, on the device, as `Dataset.draw_many` does.
Source = Callable[[int, Generator, torch.device], Sequence[Placed[Examples]]]


class Learner:
    """The actor, the critic and its target, their buffers and their optimisers.

    Args:
        task: The decision process.
        actor: The policies π₁ and π₂. They are moved to the device, and trained in place.
        source: Of training problems.
        settings: With every size set, as `PolicyTraining.completed` leaves them.
        device: Where everything is kept.
    """

    def __init__(self, task: Task, actor: Actor, source: Source, settings: AgentSettings, device: torch.device) -> None:
        assert settings.episodes and settings.batch_size and settings.buffer_size is not None
        assert settings.learning_rate and settings.pull is not None
        self.task = task
        self.source = source
        self.settings = settings
        self.device = device
        self.episodes = settings.episodes
        self.batch_size = settings.batch_size
        self.pull = settings.pull
        self.horizon = min(settings.window or task.rules.max_steps, task.rules.max_steps)
        self.gradient = settings.gradient_for(differentiable=task.solver.denoiser.differentiable)
        self.exploration = settings.exploration_for(self.gradient)
        self.denoiser_passes = 0

        self.actor = actor.to(device)
        self.critic = Critic(actor.observation_shape, settings.width).to(device)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.tuned_denoiser = task.solver.denoiser if isinstance(task.solver.denoiser, TrainableDenoiser) else None
        self.buffer = StateBuffer(settings.buffer_size)
        self.replay = Replay(settings.replay_size, self.critic.input_shape).to(device)
        self.optimisers = {
            "tuning": Adam(actor.tuning.parameters(), settings.learning_rate, (0.8, 0.99), fused=True),
            "stopping": Adam(actor.stopping.parameters(), settings.stop_learning_rate, (0.9, 0.99), fused=True),
            "critic": Adam(self.critic.parameters(), settings.critic_learning_rate, (0.9, 0.99), fused=True),
        }
        self._go_on_value = task.compiler(self._go_on_value)  # type: ignore[method-assign]
        self._stop_loss = task.compiler(self._stop_loss)  # type: ignore[method-assign]
        self._critic_loss = task.compiler(self._critic_loss)  # type: ignore[method-assign]

    def train_step(self, step: int, rng: Generator, rate: float) -> Logs:
        """One gradient step, at `rate` times the learning rates. Every `updates` steps, new episodes come first."""
        logs: Logs = {}
        if not self.settings.buffer_size:
            states = self.new_episodes(self.batch_size, rng)
        else:
            if step % self.settings.updates == 0:
                logs |= self.collect(rng)  # Lines 3 to 9.
            states = self.buffer.sample(self.batch_size, rng)  # Line 11.
        logs |= self.update_parameters(states, rng, rate)  # Line 13.
        for transitions in self.replay.sample(self.settings.replays, self.settings.replay_batch_size, rng):
            go_on_value = self._go_on_value(transitions)
            logs |= self.update_stop(transitions, go_on_value, rate)  # Line 12.
            logs |= self.update_critic(transitions, go_on_value, rate)  # Line 14.
            self.update_target()  # Line 15.
        return logs

    def new_episodes(self, count: int, rng: Generator) -> list[Placed[Episodes]]:
        """Line 3: first states, as one batch for each layout."""
        return [Placed(part.places, self.task.begin(part.batch)) for part in self.source(count, rng, self.device)]

    @torch.no_grad()
    def collect(self, rng: Generator) -> Logs:
        """Lines 3 to 9: play whole episodes, and keep every state from which a step can be taken."""
        rollout = self._roll_out(self.new_episodes(self.episodes, rng), self.task.rules.max_steps, rng)
        self.buffer.add(rollout.states)
        return self._episode_means(rollout)

    def update_parameters(self, states: Sequence[Placed[Episodes]], rng: Generator, rate: float) -> Logs:
        """Line 13: move π₂ along the action gradient ∇ₐQ, at every step of a rollout from the states."""
        settings = self.settings
        with torch.set_grad_enabled(self.gradient is Gradient.model_based):
            rollout = self._roll_out(states, self.horizon, rng)
            returns = rollout.returns(settings.discount, self._value_after)
        visited = rollout.flat.transitions.state
        if self.gradient is Gradient.model_based:
            weights = list(self.tuned_denoiser.module.parameters()) if self.tuned_denoiser else []
            gradients = model_based_gradient(rollout, returns, settings.sample_gradient_limit, weights)
        else:
            advantages = returns - self.target_critic(visited).view_as(returns)
            gradients = model_free_gradient(rollout, advantages, self.exploration)

        offsets = self.actor.offset(unprivileged(self.actor, visited)).view_as(gradients)
        gradients = torch.where(rollout.steps.taken[..., None], gradients - self.pull * offsets, 0)
        logs = self._descend("tuning", losses.parameter_loss(offsets, gradients) / returns.shape[1], rate)
        logs["losses/tuning"] = -returns[0].detach().mean()  # What it minimises; the loss's own value means nothing.
        if self.tuned_denoiser:
            logs |= self.tuned_denoiser.descend(rate)
        if not settings.buffer_size and settings.window is None:
            logs |= self._episode_means(rollout)
        return logs

    def update_stop(self, transitions: Transitions, go_on_value: Tensor, rate: float) -> Logs:
        """Line 12: the policy gradient for π₁."""
        if not self.actor.stops:
            return {}
        return self._descend("stopping", self._stop_loss(transitions.state, go_on_value), rate)

    def update_critic(self, transitions: Transitions, go_on_value: Tensor, rate: float) -> Logs:
        """Line 14: move V(s) towards the mean over π₁ of r + γ V(s') for going on, and 0 for stopping."""
        return self._descend("critic", self._critic_loss(transitions.state, go_on_value), rate)

    @torch.no_grad()
    def update_target(self) -> None:
        """Line 15: the target critic follows the critic slowly."""
        for slow, fast in zip(self.target_critic.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(fast, self.settings.target_rate)

    def prepare(self, rng: Generator, *, new_actor: bool) -> None:
        """Line 1: from some first episodes, scale the networks' inputs and give the critic a start."""
        with torch.no_grad():
            steps = self._roll_out(self.new_episodes(FIRST_EPISODES, rng), self.task.rules.max_steps, rng).flat
        states = torch.cat([steps.transitions.state[steps.taken], steps.transitions.next_state[steps.taken]])
        states = torch.cat(ranks.gather(states.cpu())).to(self.device)
        self.critic.standardise.fit(states)
        self.target_critic.standardise.fit(states)
        if new_actor:
            self.actor.standardise.fit(unprivileged(self.actor, states))
        for _ in range(WARM_UP):
            for transitions in self.replay.sample(self.settings.replays, self.settings.replay_batch_size, rng):
                self.update_critic(transitions, self._go_on_value(transitions), 1.0)
                self.update_target()

    def begin_epoch(self) -> None:
        """Keep only what a checkpoint holds: no solver states, which are stale anyway, and the first rank's replay."""
        self.buffer.clear()
        if ranks.count() > 1:
            own = {name: values.cpu() for name, values in self.replay.state_dict().items()}
            self.replay.load_state_dict(ranks.gather(own)[0])

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        """What a checkpoint holds."""
        modules = {"actor": self.actor, "critic": self.critic, "target": self.target_critic, "replay": self.replay}
        optimisers = {f"{name}_optimiser": optimiser for name, optimiser in self.optimisers.items()}
        denoiser = self.tuned_denoiser.parts() if self.tuned_denoiser else {}
        return {**modules, **optimisers, **denoiser}

    def _roll_out(self, states: Sequence[Placed[Episodes]], horizon: int, rng: Generator) -> Rollout:
        """Every transition that is computed goes into the replay."""
        rollout = roll_out(self.task, self.actor, states, horizon, self.exploration, rng)
        steps = rollout.flat
        self.replay.add(steps.transitions, steps.taken)
        self.denoiser_passes += rollout.computed * self.task.rules.iterations_per_step * self.task.solver.denoiser_calls
        return rollout

    def _value_after(self, transitions: Transitions) -> Tensor:
        """The target critic's V(s'). It is zero once an episode has ended, and no less where stopping is free."""
        value = self.target_critic(transitions.next_state)
        if self.actor.stops:
            value = value.clamp_min(0)
        return torch.where(transitions.ended, 0, value)

    def _go_on_value(self, transitions: Transitions) -> Tensor:
        """Q(s, go on) = r + γ V(s')."""
        return transitions.reward + self.settings.discount * self._value_after(transitions)

    def _stop_loss(self, state: Tensor, go_on_value: Tensor) -> Tensor:
        logit = self.actor.go_on_logit(unprivileged(self.actor, state))
        return losses.stop_loss(logit, go_on_value, self.settings.temperature)

    def _critic_loss(self, state: Tensor, go_on_value: Tensor) -> Tensor:
        with torch.no_grad():
            go_on_probability = self.actor.go_on_logit(unprivileged(self.actor, state)).sigmoid()
        return losses.critic_loss(self.critic(state), go_on_probability * go_on_value)

    def _descend(self, name: str, loss: Tensor, rate: float) -> Logs:
        optimiser = self.optimisers[name]
        optimiser.zero_grad()
        loss.backward()
        return {f"losses/{name}": loss.detach(), f"gradient_norms/{name}": joint_step(optimiser, rate)}

    @torch.no_grad()
    def _episode_means(self, rollout: Rollout) -> Logs:
        steps = rollout.steps
        lengths = steps.taken.sum(0)
        return {
            "episodes/return": torch.where(steps.taken, steps.transitions.reward, 0).sum(0).mean(),
            "episodes/psnr": steps.psnr.gather(0, lengths[None] - 1).mean(),
            "episodes/iterations": lengths.float().mean() * self.task.rules.iterations_per_step,
        }
