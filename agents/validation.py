"""Validating a policy during training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from tfpnp.data.dataset import Case
from tfpnp.evaluation.figures import comparison_figure, schedule_figure
from tfpnp.evaluation.scoring import Method, score_cases
from tfpnp.solvers import Solver
from tfpnp.tuning.policy import Policy

PICTURED = 2


class Validation:
    """Scores a policy on fixed cases, and logs what it finds to TensorBoard."""

    def __init__(self, cases: Sequence[Case], device: torch.device) -> None:
        self.cases = cases
        self.device = device

    def score(self, solver: Solver, policy: Policy, writer: SummaryWriter, step: int) -> float:
        """Mean PSNR less the step penalties."""
        scores = score_cases(Method("learned", solver, lambda case: policy), self.cases, self.device)
        means = {name: np.mean([getattr(s, name) for s in scores]) for name in ("psnr", "ssim", "iterations")}
        for name, mean in means.items():
            writer.add_scalar(f"validation/{name}", mean, step)
        writer.add_figure("validation/schedules", schedule_figure({"learned": scores}), step, close=False)
        for number, (case, score) in enumerate(zip(self.cases[:PICTURED], scores, strict=False)):
            writer.add_figure(f"validation/case_{number}", comparison_figure(case, [score]), step, close=False)
        steps = means["iterations"] / policy.rules.iterations_per_step
        return float(means["psnr"] - policy.rules.step_penalty * steps)
