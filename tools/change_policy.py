"""Copy a policy for another denoiser, or with other options for its solver, as the start of a fine-tuning run.

python tools/change_policy.py POLICY DENOISER NEW_FILE [cg_steps=3]
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from tfpnp.denoisers import load_denoiser
from tfpnp.tuning.policy import Policy

source, denoiser, file, *changes = sys.argv[1:]
options = {name: json.loads(value) for name, value in (change.split("=") for change in changes)}
policy = Policy.load(source).with_denoiser(load_denoiser(denoiser))
policy.fit = replace(policy.fit, denoiser=policy.denoiser.identity, options=policy.fit.options | options)
policy.save(Path(file))
