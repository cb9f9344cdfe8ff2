"""tfpnp-train: train a tuning policy."""

import logging
import shlex
from pathlib import Path
from typing import Any

from tfpnp.agents.settings import PolicyTraining
from tfpnp.commands.arguments import command
from tfpnp.commands.jobs import launch
from tfpnp.commands.resuming import resume_command
from tfpnp.data.settings import DataSettings, Reward

log = logging.getLogger(__name__)


def main() -> None:
    launch("train", PolicyTraining, _job)


def _job(settings: PolicyTraining, folder: Path) -> float:
    from tfpnp.agents.trainer import train_policy

    log.info("Watch with: tensorboard --logdir %s", shlex.quote(str(folder)))
    log.info("If interrupted, go on with: %s", resume_command("train", folder, settings))
    score = train_policy(settings, folder)
    log.info("Best validation score: %.2f dB.", score)
    log.info("Compare it with hand tuning: %s", command("evaluate", _evaluation_of(settings, folder)))
    return score


def _evaluation_of(settings: PolicyTraining, folder: Path) -> dict[str, Any]:
    """The overrides that evaluate the run's policy on problems like those that it was trained on."""
    overrides: dict[str, Any] = {"policy": folder, "modality": settings.modality, "solver": settings.solver}
    if settings.denoiser and not settings.agent.denoiser_learning_rate:
        overrides["denoiser"] = settings.denoiser
    if settings.reward is Reward.held_out:
        overrides["reward"] = settings.reward
    left_out = {"crop", "noise_error", "outline_share"}  # They act in training only.
    if settings.data.val_path:
        left_out.add("path")  # Nothing of it was held out for testing.
    defaults = vars(DataSettings())
    for key, value in vars(settings.data).items():
        if key not in left_out and value != defaults[key]:
            overrides[f"data.{key}"] = value
    return overrides
