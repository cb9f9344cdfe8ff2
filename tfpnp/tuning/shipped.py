"""What users' choices of solver, denoiser and policy stand for, and the policies that ship."""

import copy
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tfpnp import ASSETS
from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.errors import InputError
from tfpnp.solvers import Solver, make_solver
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.policy import Fit, Policy

DenoiserChoice = str | Path | Denoiser | None

_load = cache(Policy.load)


def choose_controller(
    solver: str | Solver, denoiser: DenoiserChoice, policy: str | Path | Controller | None, *, real: bool = False
) -> tuple[Solver, Controller]:
    """With no policy: a shipped one if it fits, else the solver's defaults."""
    denoiser = denoiser and load_denoiser(denoiser)  # Once, though a solver is made for each question below.
    if isinstance(policy, str | Path):
        policy = load_policy(policy, solver, denoiser, real=real)
    controller = policy or shipped_policy(solver, denoiser, real=real)
    if isinstance(controller, Policy):
        return controller.make_solver(solver, denoiser), controller
    solver = make_solver(solver, denoiser)
    controller = controller or Schedule(solver.iterations)
    controller.check(solver)
    return solver, controller


def load_policy(name: str | Path, solver: str | Solver, denoiser: DenoiserChoice, *, real: bool = False) -> Policy:
    """The policy in a file or run folder, or for the name `shipped` the solver's own."""
    if name != "shipped":
        return Policy.load(Path(name).expanduser())
    if policy := shipped_policy(solver, denoiser, real=real):
        return policy
    raise InputError(f"no policy ships for solver {getattr(solver, 'name', solver)} with this denoiser")


def shipped_policy(solver: str | Solver, denoiser: DenoiserChoice = None, *, real: bool = False) -> Policy | None:
    """The best one for a solver. If a denoiser is given, or a solver object with one, only a policy for that one."""
    if isinstance(solver, str) and denoiser is None:
        found = _candidates(solver, real)
    else:
        fit = Fit.of(make_solver(solver, denoiser))
        found = (
            (name, policy)
            for name, policy in _candidates(fit.solver, real=True)
            if (policy.fit.denoiser == fit.denoiser if isinstance(solver, str) else policy.fit == fit)
        )
    for name, shared in found:
        policy = copy.copy(shared)
        policy.denoiser = load_denoiser(name)  # type: ignore[assignment]
        return policy
    return None


def _candidates(solver: str, real: bool) -> Iterator[tuple[str, Policy]]:
    """Denoisers' names, and their policies, whose files carry no network. Those tuned together come first."""
    for denoiser in ["unet_real"] * real + ["unet_scans", "unet"]:
        if (path := ASSETS / "policies" / f"{solver}-{denoiser}.safetensors").is_file():
            yield denoiser, _load(path)
