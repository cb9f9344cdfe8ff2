"""Estimates of the action gradient ∇ₐQ: (horizon, batch, action size), for every step of a rollout."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tfpnp.agents.rollouts import Rollout


def model_based_gradient(rollout: Rollout, returns: Tensor, limit: float, weights: Sequence[Tensor] = ()) -> Tensor:
    """Differentiate each sample's return through the solver, and through the critic beyond the horizon.

    Args:
        returns: (horizon, batch).
        limit: The largest norm of one sample's gradient.
        weights: Of a denoiser that is being tuned. The same pass leaves the gradient of minus the mean return in them.
    """
    first = returns[0]
    torch.autograd.backward(-first.mean(), inputs=[rollout.action_noise, *weights])
    assert rollout.action_noise.grad is not None
    return limit_samples(-len(first) * rollout.action_noise.grad, limit)


def model_free_gradient(rollout: Rollout, advantages: Tensor, exploration: float) -> Tensor:
    """The score-function estimate: each action's noise, weighted by its standardised advantage.

    Args:
        advantages: (horizon, batch).
        exploration: The deviation of the action noise.
    """
    taken = rollout.steps.taken

    def mean(values: Tensor) -> Tensor:
        return torch.where(taken, values, 0).sum() / taken.sum()

    centred = advantages - mean(advantages)
    standardised = centred / (mean(centred.square()).sqrt() + 1e-3)
    return rollout.action_noise / exploration * standardised[..., None]


def limit_samples(gradients: Tensor, limit: float) -> Tensor:
    """Bound each sample's gradient, and drop one that is not finite: long gradients through a solver can explode.

    One factor serves all the steps of a sample. Neighbouring steps often have large gradients that nearly cancel, and
    bounding them one by one would turn the sum around.
    """
    norm = gradients.square().sum((0, 2), keepdim=True).sqrt()
    return torch.where(norm.isfinite(), gradients * (limit / norm.clamp_min(limit)), 0)
