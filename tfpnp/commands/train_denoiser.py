"""tfpnp-train-denoiser: train the denoiser."""

import logging
from pathlib import Path

from tfpnp.commands.arguments import command
from tfpnp.commands.jobs import launch
from tfpnp.commands.resuming import resume_command
from tfpnp.training.settings import DenoiserTraining

log = logging.getLogger(__name__)


def main() -> None:
    launch("train_denoiser", DenoiserTraining, _job)


def _job(settings: DenoiserTraining, folder: Path) -> float:
    from tfpnp.training.denoiser import train_denoiser

    log.info("If interrupted, go on with: %s", resume_command("train_denoiser", folder, settings))
    score = train_denoiser(settings, folder)
    policy_command = command("train", {"modality": settings.modality, "denoiser": folder})
    log.info("Best validation PSNR: %.2f dB. Train a policy for it: %s", score, policy_command)
    return score
