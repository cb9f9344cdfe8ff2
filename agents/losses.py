"""The agent's losses. Q is the value of going on; the value of stopping is zero."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.agents.critic import RESOLUTION


def critic_loss(value: Tensor, target: Tensor) -> Tensor:
    """½ (target − V)², each state weighted by a constant of its own so that large values do not drown small ones."""
    return F.huber_loss((value - target) / (RESOLUTION + value.detach().abs()), torch.zeros_like(value), delta=2.0)


def stop_loss(logit: Tensor, go_on_value: Tensor, temperature: float) -> Tensor:
    """Its gradient is −E[∇ log π₁(a | s) A(s, a)], with an entropy bonus.

    Both actions' values are known, so the expectation over a is taken exactly. Q is limited to ±RESOLUTION: how much
    an obvious choice is worth does not matter, and would drown the close ones.
    """
    log_probability = F.logsigmoid(torch.stack([logit, -logit], 1))
    probability = log_probability.detach().exp()
    values = F.pad(go_on_value.clamp(-RESOLUTION, RESOLUTION)[:, None], (0, 1)) - temperature * log_probability.detach()
    advantage = values - (probability * values).sum(1, keepdim=True)
    return -(probability * log_probability * advantage).sum(1).mean()


def tuning_loss(departure: Tensor, slopes: Tensor, value: Tensor) -> Tensor:
    """Its gradient is −Σ ∇ₐQ ∇π₂, given the slopes ∇ₐQ. For the log, it equals minus the mean return `value`."""
    surrogate = (departure * slopes).sum()
    return surrogate.detach() - surrogate - value


def model_free_slopes(noise: Tensor, advantage: Tensor) -> Tensor:
    """The score-function estimate of ∇ₐQ from standard normal action noise, with advantages of unit spread."""
    centred = advantage - advantage.mean()
    return noise * (centred / (centred.square().mean().sqrt() + 1e-3))[:, None]


def limit_samples(slopes: Tensor, owners: Tensor, samples: int, limit: float) -> Tensor:
    """Bound each sample's gradient, and drop one that is not finite: long gradients through a solver can explode.

    One factor serves all the steps of a sample. Neighbouring steps often have large slopes that nearly cancel, and
    bounding them one by one would turn the sum around.
    """
    norm = slopes.new_zeros(samples).index_add(0, owners, slopes.square().sum(1)).sqrt()[owners, None]
    return torch.where(norm.isfinite(), slopes * (limit / norm.clamp_min(limit)), 0)
