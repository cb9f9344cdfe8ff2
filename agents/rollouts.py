"""Running the policy for some steps from a batch of states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tfpnp import batches
from tfpnp.agents.buffers import Transitions
from tfpnp.agents.critic import privileged_observation, unprivileged
from tfpnp.batches import Placed
from tfpnp.envs.task import Episodes, Task, worth_computing
from tfpnp.hardware import upload
from tfpnp.tuning.actor import Actor, squash


@dataclass(frozen=True)
class Steps:
    """Transitions, with what else is known of each.

    Attributes:
        taken: False where the episode had stopped or ended before. The other values mean nothing there.
        psnr: After the step.
    """

    transitions: Transitions
    taken: Tensor
    psnr: Tensor


@dataclass(frozen=True)
class Rollout:
    """What followed from a batch of states, up to a horizon.

    Attributes:
        steps: Each of its tensors begins with the axes (horizon, batch).
        action_noise: What was added to π₂'s offsets: (horizon, batch, action size). The gradient of anything with
            respect to this is its gradient with respect to the actions.
        states: Every state that was met, in the place step × batch + sample, or −1 if no step can follow it.
        computed: How many transitions were computed.
    """

    steps: Steps
    action_noise: Tensor
    states: list[Placed[Episodes]]
    computed: int

    @property
    def flat(self) -> Steps:
        """The steps along one axis."""
        return batches.map_samples(lambda values: values.flatten(0, 1), self.steps)

    def returns(self, discount: float, value_after: Callable[[Transitions], Tensor]) -> Tensor:
        """(horizon, batch): the n-step return of each step, which is zero where it was not taken.

        That is the discounted rewards up to the horizon, and then `value_after` the last transition.
        """
        transitions = self.steps.transitions
        ahead = value_after(batches.map_samples(lambda values: values[-1], transitions))
        returns: list[Tensor] = []
        for reward, taken in zip(transitions.reward.unbind()[::-1], self.steps.taken.unbind()[::-1], strict=True):
            ahead = torch.where(taken, reward + discount * ahead, 0)
            returns.insert(0, ahead)
        return torch.stack(returns)


def roll_out(
    task: Task, actor: Actor, starts: Sequence[Placed[Episodes]], horizon: int, exploration: float, rng: Generator
) -> Rollout:
    """Take one step from each state, then more for as long as π₁ goes on, up to `horizon` in all.

    Where gradients are enabled, the rewards and the last observation are differentiable in the actions.
    On an accelerator it never waits for the device.

    Args:
        starts: One batch for each layout, with places on the host that number the states from 0.
        exploration: The deviation of the action noise.
    """
    count = sum(len(part) for part in starts)
    device = starts[0].batch.truth.device
    draws = [
        exploration * rng.standard_normal((horizon, count, task.actions.size)),
        rng.logistic(size=(horizon, count)),
    ]
    on_host = [torch.from_numpy(values.astype(np.float32)) for values in draws]
    action_noise, thresholds, *places = upload([*on_host, *(part.places for part in starts)], device)
    action_noise = action_noise.detach().requires_grad_(torch.is_grad_enabled())

    steps, states = [], []
    for start, samples in zip(starts, places, strict=True):
        part = Placed(samples, start.batch)
        states.append(part)
        default = task.actions.default_for(start.batch.progress)
        defaults = default.new_zeros(count, task.actions.size).index_put((samples,), default)
        running = torch.ones(count, dtype=torch.bool, device=device)
        state = privileged_observation(task, part.batch)
        for time in range(horizon):
            samples = part.places
            with torch.no_grad():
                offset = actor.offset(unprivileged(actor, state))
            action = squash(defaults[samples], offset + action_noise[time, samples])
            after, reward, ended = task.transition(part.batch, action)
            critic_follows = time + 1 == horizon < task.rules.max_steps
            with torch.set_grad_enabled(torch.is_grad_enabled() and critic_follows):
                next_state = privileged_observation(task, after)

            with torch.no_grad():
                taken = running[samples]
                can_go_on = taken & ~ended
                goes_on = can_go_on & (thresholds[time, samples] < actor.go_on_logit(unprivileged(actor, next_state)))
                psnr = task.psnr(after)
            cells = time * count + samples
            steps.append(Placed(cells, Steps(Transitions(state, reward, next_state, ended), taken, psnr)))
            states.append(Placed(torch.where(can_go_on, cells + count, -1), after))

            running = running.index_put((samples,), goes_on)
            remaining = worth_computing(Placed(samples, _Observed(after, next_state)), running)
            if not len(remaining):
                break
            part = Placed(remaining.places, remaining.batch.episodes)
            state = remaining.batch.state
    joined = batches.join(steps)
    return Rollout(_as_table(joined, horizon, count), action_noise, states, computed=len(joined))


@dataclass(frozen=True)
class _Observed:
    episodes: Episodes
    state: Tensor


def _as_table(steps: Placed[Steps], horizon: int, count: int) -> Steps:
    def table(values: Tensor) -> Tensor:
        cells = values.new_zeros(horizon * count, *values.shape[1:])
        return cells.index_put((steps.places,), values).unflatten(0, (horizon, count))

    return batches.map_samples(table, steps.batch)
