"""The policies that ship. Each is one file, named MODALITY-DOMAIN-SOLVER-DENOISER, whose domain is real or complex."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tfpnp import ASSETS
from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.physics.problem import Domain
from tfpnp.solvers import SOLVERS, Solver
from tfpnp.tuning.policy import Policy

# Whose policies a modality gets where none of its own fits. One that is not listed is linear, and gets `general`'s.
FALLBACKS = {
    "general": "mri",
    "radial": "mri",
    "spiral": "radial",
    "mri": None,
    "nonlinear": None,
    "phase_retrieval": None,
    "single_photon": None,
}
# Solvers that are another under a second name, and share its policies.
ALIASES = {"dgec_predicted": "dgec"}

_load = cache(Policy.load)


def shipped_policy(
    solver: str | Solver,
    denoiser: str | Path | Denoiser | None = None,
    *,
    modality: str = "mri",
    domain: str = "complex",
) -> Policy | None:
    """The default one for a solver, with its denoiser. If a denoiser is given, only a policy for that one.

    A solver object gets one only if it is the very solver that the policy was trained for.

    Args:
        modality: A built-in one's name, or `general` for any other linear problem.
        domain: Of the images. Real ones get a policy for complex images where none ships for them.
    """
    name = solver.name if isinstance(solver, Solver) else solver
    if name not in SOLVERS:
        return None
    if isinstance(solver, Solver):
        denoiser = solver.denoiser
        if type(solver) is not SOLVERS[name] or set(vars(solver)) - {"denoiser", *solver.option_names}:
            return None
    identity = load_denoiser(denoiser).identity if denoiser else None

    if Domain.named(domain) is not Domain.complex:
        domains = ["real", "complex"]
    else:
        domains = ["complex", "real"] if identity else ["complex"]
    for path in _candidates(modality, domains, ALIASES.get(name, name)):
        policy = _load(path)
        same_options = isinstance(solver, str) or solver.options == policy.fit.options
        if same_options and identity in (None, policy.fit.denoiser):
            return policy.with_denoiser(load_denoiser(_denoiser_name(path)))
    return None


def policy_file(modality: str, domain: str, solver: str, denoiser: str) -> Path:
    """Where a shipped policy lies."""
    return ASSETS / "policies" / f"{modality}-{domain}-{solver}-{denoiser}.safetensors"


def _candidates(modality: str | None, domains: list[str], solver: str) -> Iterator[Path]:
    """The default first. Among one modality's that is `unet_fast`, and the plain `unet` comes last."""
    while modality:
        for domain in domains:
            pattern = policy_file(modality, domain, solver, "*")
            yield from sorted(pattern.parent.glob(pattern.name), key=_rank)
        modality = FALLBACKS.get(modality, "general")


def _rank(path: Path) -> tuple[int, Path]:
    return {"unet_fast": -1, "unet": 1}.get(_denoiser_name(path), 0), path


def _denoiser_name(path: Path) -> str:
    return path.stem.rpartition("-")[2]
