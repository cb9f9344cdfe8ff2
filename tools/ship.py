"""Put a run's policy among the shipped ones, and with it the denoiser that the run fine-tuned, in float16.

python tools/ship.py RUN_FOLDER DENOISER_NAME [--general]
"""

import argparse
from dataclasses import replace

from tfpnp import ASSETS
from tfpnp.denoisers import LearnedDenoiser
from tfpnp.tuning.policy import Policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run")
parser.add_argument("denoiser", choices=["unet", "unet_scans", "unet_real"])
parser.add_argument("--general", action="store_true", help="it is the policy for any operator")
arguments = parser.parse_args()

policy = Policy.load(arguments.run)
weights = {name: weight.half() for name, weight in policy.denoiser.weights.items()}
denoiser = LearnedDenoiser(policy.denoiser.architecture, weights)
path = ASSETS / "denoisers" / f"{arguments.denoiser}.safetensors"
if not path.exists() or LearnedDenoiser.load(path).identity != denoiser.identity:
    denoiser.save(path)
    print(f"Wrote {path.name}. Any other policy for it must be trained again.")
policy.fit, policy.denoiser = replace(policy.fit, denoiser=denoiser.identity), None
name = f"{policy.fit.solver}-{arguments.denoiser}{'-general' if arguments.general else ''}"
policy.save(ASSETS / "policies" / f"{name}.safetensors")
