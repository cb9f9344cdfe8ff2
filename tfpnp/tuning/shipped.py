"""The policies that ship."""

from functools import cache
from pathlib import Path

from tfpnp import ASSETS
from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.solvers import SOLVERS, Solver
from tfpnp.tuning.policy import Policy

_load = cache(Policy.load)


def shipped_policy(
    solver: str | Solver, denoiser: str | Path | Denoiser | None = None, *, real: bool = False, general: bool = False
) -> Policy | None:
    """The best one for a solver, with its denoiser. If a denoiser is given, only a policy for that one.

    A solver object gets one only if it is the very solver that the policy was trained for.

    Args:
        real: The images are real.
        general: The operator is not MRI's. For real images, a policy ships that was trained on many operators.
    """
    name = solver
    if isinstance(solver, Solver):
        name, denoiser = solver.name, solver.denoiser
        if type(solver) is not SOLVERS.get(name) or set(vars(solver)) - {"denoiser", *solver.option_names}:
            return None
    identity = load_denoiser(denoiser).identity if denoiser else None
    # Denoisers that were tuned together with their policy come first.
    candidates = ["unet_real", "unet_scans", "unet"] if real or identity else ["unet_scans", "unet"]
    if real and general:
        candidates.insert(0, "unet-general")
    for candidate in candidates:
        path = ASSETS / "policies" / f"{name}-{candidate}.safetensors"
        if name not in SOLVERS or not path.is_file():
            continue
        policy = _load(path)
        same_options = isinstance(solver, str) or solver.options == policy.fit.options
        if same_options and identity in (None, policy.fit.denoiser):
            return policy.with_denoiser(load_denoiser(candidate.removesuffix("-general")))
    return None
