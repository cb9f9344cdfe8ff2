"""Validating a policy during training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from tfpnp.data.dataset import Case
from tfpnp.data.examples import in_batches
from tfpnp.evaluation.baselines import dpir
from tfpnp.evaluation.figures import comparison_figure, schedule_figure
from tfpnp.evaluation.results import Picture
from tfpnp.evaluation.scoring import Method, Score, always, score_cases
from tfpnp.evaluation.tuner import settled_curves
from tfpnp.solvers import Solver
from tfpnp.tuning.policy import Policy

PICTURED = 2
METRICS = ("psnr", "ssim", "iterations")


class Validation:
    """Scores a policy on fixed cases, and logs it to TensorBoard beside the baselines that need no tuning."""

    def __init__(self, cases: Sequence[Case], device: torch.device) -> None:
        self.cases = cases
        self.device = device
        self._baselines: dict[str, float] = {}

    def score(self, solver: Solver, policy: Policy, writer: SummaryWriter, step: int) -> float:
        """Mean PSNR less the step penalties."""
        scores = score_cases(Method("learned", solver, always(policy)), self.cases, self.device)
        means = _means(scores)
        for metric, mean in means.items():
            if np.isfinite(mean):  # There is no SSIM without a true image.
                writer.add_scalar(f"validation/{metric}", mean, step)
        self._baselines = self._baselines or self._run_baselines(solver)
        writer.add_scalars("validation/psnr", self._baselines, step)
        writer.add_figure("validation/schedules", schedule_figure({"learned": scores}), step, close=False)
        for number, (case, score) in enumerate(zip(self.cases[:PICTURED], scores, strict=False)):
            figure = comparison_figure(Picture.of(case, [score]))
            writer.add_figure(f"validation/case_{number}", figure, step, close=False)
        steps = means["iterations"] / policy.rules.iterations_per_step
        return means["psnr"] - policy.rules.step_penalty * steps

    def _run_baselines(self, solver: Solver) -> dict[str, float]:
        """Their mean PSNRs. To save time, the defaults end where they have settled."""
        batches = (batch for _, batch in in_batches([case.example for case in self.cases], self.device))
        curves = [curve for batch in batches for curve in settled_curves(solver, batch, solver.iterations, {})]
        baselines = {"untuned_constant": float(np.mean([curve[-1] for curve in curves]))}
        if solver.denoiser_calls:
            baselines["dpir"] = _means(score_cases(dpir(solver), self.cases, self.device))["psnr"]
        return baselines


def _means(scores: Sequence[Score]) -> dict[str, float]:
    return {metric: float(np.mean([getattr(score, metric) for score in scores])) for metric in METRICS}
