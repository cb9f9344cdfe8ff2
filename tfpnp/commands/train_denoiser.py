"""tfpnp-train-denoiser: train the denoiser."""

import logging
from pathlib import Path

from tfpnp.commands.jobs import command, launch
from tfpnp.training.settings import DenoiserTraining

log = logging.getLogger(__name__)


def main() -> None:
    launch("train_denoiser", DenoiserTraining, _job)


def _job(settings: DenoiserTraining, folder: Path) -> float:
    from tfpnp.training.denoiser import train_denoiser

    log.info("If interrupted, go on with: %s", command("train_denoiser", resume=folder))
    score = train_denoiser(settings, folder)
    log.info("Best validation PSNR: %.2f dB. Train a policy for it: %s", score, command("train", denoiser=folder))
    return score
