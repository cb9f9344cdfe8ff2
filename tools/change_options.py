"""Copy a shipped policy with other options for its solver, as the start of a fine-tuning run.

python tools/change_options.py SOLVER FILE cg_steps=3
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from tfpnp.tuning.shipped import shipped_policy

solver, file, *changes = sys.argv[1:]
options = {name: json.loads(value) for name, value in (change.split("=") for change in changes)}
policy = shipped_policy(solver)
policy.fit = replace(policy.fit, options=policy.fit.options | options)
policy.save(Path(file))
