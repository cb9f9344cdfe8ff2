"""tfpnp-train: train a tuning policy."""

import logging
import shlex
from pathlib import Path

from tfpnp.agents.settings import PolicyTraining
from tfpnp.commands.jobs import command, launch

log = logging.getLogger(__name__)


def main() -> None:
    launch("train", PolicyTraining, _job)


def _job(settings: PolicyTraining, folder: Path) -> float:
    from tfpnp.agents.trainer import train_policy

    log.info("Watch with: tensorboard --logdir %s", shlex.quote(str(folder)))
    log.info("If interrupted, go on with: %s", command("train", resume=folder))
    score = train_policy(settings, folder)
    log.info("Best validation score: %.2f dB.", score)
    same = {"solver": settings.solver, "denoiser": settings.denoiser, "data.path": settings.data.path}
    if settings.data.val_path:
        del same["data.path"]  # Nothing of it was held out for testing.
    given = {key: value for key, value in same.items() if value}
    log.info("Compare it with hand tuning: %s", command("evaluate", policy=folder, **given))
    return score
