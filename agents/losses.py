"""The agent's losses. Q is the value of going on; the value of stopping is zero."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.agents.critic import RESOLUTION


def critic_loss(value: Tensor, target: Tensor) -> Tensor:
    """½ (target − V)², each state weighted by a constant of its own so that large values do not drown small ones."""
    relative_error = (value - target) / (RESOLUTION + value.detach().abs())
    return F.huber_loss(relative_error, torch.zeros_like(value), delta=2.0)


def stop_loss(logit: Tensor, go_on_value: Tensor, temperature: float) -> Tensor:
    """Its gradient is −E[∇ log π₁(a | s) A(s, a)], with an entropy bonus.

    Both actions' values are known, so the expectation over a is taken exactly. Q is limited to ±RESOLUTION: how much
    an obvious choice is worth does not matter, and would drown the close ones.
    """
    log_probability = F.logsigmoid(torch.stack([logit, -logit], 1))
    probability = log_probability.detach().exp()
    values = torch.stack([go_on_value.clamp(-RESOLUTION, RESOLUTION), torch.zeros_like(go_on_value)], 1)
    values = values - temperature * log_probability.detach()
    advantage = values - (probability * values).sum(1, keepdim=True)
    return -(probability * log_probability * advantage).sum(1).mean()


def parameter_loss(offsets: Tensor, action_gradients: Tensor) -> Tensor:
    """Its gradient is −Σ ∇ₐQ ∇π₂(s), the deterministic policy gradient, given the action gradients ∇ₐQ."""
    return -(offsets * action_gradients.detach()).sum()
