"""Gradient steps, for policies and denoisers alike."""

import torch
from torch import Tensor
from torch.optim import Optimizer

from tfpnp import ranks


def learning_rate_factor(step: int, steps: int) -> float:
    """A short warm-up, a plateau, then a linear fall over the last 70 % of the run."""
    return min((step + 1) / min(10, steps), 1.0, (steps - step) / (0.7 * steps))


def joint_step(optimiser: Optimizer, factor: float) -> Tensor:
    """`safe_step` on the mean of every rank's gradient, so that their weights stay equal."""
    ranks.average(_gradients(optimiser))
    return safe_step(optimiser, factor)


def safe_step(optimiser: Optimizer, factor: float, limit: float = 10.0) -> Tensor:
    """Step at `factor` times the optimiser's learning rate, and return the gradient's norm.

    The norm is clipped to `limit`, and a gradient that is not finite counts as zero, without waiting for the device.
    """
    gradients = _gradients(optimiser)
    norm = torch.nn.utils.get_total_norm(gradients)
    gain = torch.where(norm.isfinite(), limit / norm.clamp_min(limit), 0)
    for gradient in gradients:
        gradient.nan_to_num_(0, 0, 0).mul_(gain)
    for group in optimiser.param_groups:
        group["lr"] = factor * optimiser.defaults["lr"]
    optimiser.step()
    return norm


def _gradients(optimiser: Optimizer) -> list[Tensor]:
    return [p.grad for group in optimiser.param_groups for p in group["params"] if p.grad is not None]
