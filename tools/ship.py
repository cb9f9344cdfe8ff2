"""Put a run's policy among the shipped ones, and with it the denoiser that the run fine-tuned, in float16.

python tools/ship.py RUN_FOLDER DENOISER_NAME [--modality NAME] [--domain NAME] [--last] [--stop-sooner LOG_ODDS]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from tfpnp import ASSETS, storage
from tfpnp.data.modality import MODALITIES, make_modality
from tfpnp.denoisers import LearnedDenoiser
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.shipped import policy_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run")
parser.add_argument("denoiser", help="its name among the shipped denoisers")
parser.add_argument("--modality", choices=[*MODALITIES, "general"], help="whom it serves; by default the run's")
parser.add_argument("--domain", choices=["real", "complex"], help="of its images; by default the modality's")
parser.add_argument("--last", action="store_true", help="take the actor of the run's last step, not its best")
parser.add_argument("--stop-sooner", type=float, default=0, help="lower the log odds of going on by this")
arguments = parser.parse_args()

policy = Policy.load(arguments.run)
modality = arguments.modality or policy.fit.modality
if modality not in (*MODALITIES, "general"):
    parser.error(f"the run's modality {modality} is not built in, so give --modality")
real = modality == "general" or make_modality(modality).real
domain = arguments.domain or ("real" if real else "complex")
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
path = policy_file(modality, domain, policy.fit.solver, arguments.denoiser)
policy.save(path)
print(f"Wrote {path.name}.")
