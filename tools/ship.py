"""Put a run's policy among the shipped ones, and with it the denoiser that the run fine-tuned, in float16.

python tools/ship.py RUN_FOLDER DENOISER_NAME [--general] [--last] [--stop-sooner LOG_ODDS]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from tfpnp import ASSETS, storage
from tfpnp.denoisers import LearnedDenoiser
from tfpnp.tuning.policy import Policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run")
parser.add_argument("denoiser", choices=["unet", "unet_scans", "unet_real"])
parser.add_argument("--general", action="store_true", help="it is the policy for any operator")
parser.add_argument("--last", action="store_true", help="take the actor of the run's last step, not its best")
parser.add_argument("--stop-sooner", type=float, default=0, help="lower the log odds of going on by this")
arguments = parser.parse_args()

policy = Policy.load(arguments.run)
if arguments.last:
    _, tensors = storage.load(Path(arguments.run, "checkpoint.safetensors"), "checkpoint")
    policy.actor.load_state_dict(storage.under("actor", tensors))
policy.actor.stopping[-1].bias.data -= arguments.stop_sooner
weights = {name: weight.half() for name, weight in policy.denoiser.weights.items()}
denoiser = LearnedDenoiser(policy.denoiser.architecture, weights)
path = ASSETS / "denoisers" / f"{arguments.denoiser}.safetensors"
if not path.exists() or LearnedDenoiser.load(path).identity != denoiser.identity:
    denoiser.save(path)
    print(f"Wrote {path.name}. Any other policy for it must be trained again.")
policy.fit, policy.denoiser = replace(policy.fit, denoiser=denoiser.identity), None
name = f"{policy.fit.solver}-{arguments.denoiser}{'-general' if arguments.general else ''}"
policy.save(ASSETS / "policies" / f"{name}.safetensors")
