"""What users' choices of solver, denoiser and policy stand for."""

from pathlib import Path

from tfpnp import plugins
from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.errors import require
from tfpnp.solvers import Solver, make_solver, solver_class
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.shipped import shipped_policy


def choose_controller(
    solver: str | Solver,
    denoiser: str | Path | Denoiser | None,
    policy: str | Path | Controller | None,
    *,
    modality: str = "mri",
    domain: str = "complex",
) -> tuple[Solver, Controller]:
    """The solver around its denoiser, and the controller that drives it. Each is built once.

    Args:
        solver: A name or `module:Class`, which gets the options that the policy was trained with; or an object.
        denoiser: By default the policy's. A policy set by hand gets that of the shipped policy, and its options.
        policy: A file, a run folder, `module:name`, a controller or `shipped`. By default the shipped policy if one
            fits, and else the solver's defaults.
        modality: Whose shipped policies are looked at first: a built-in one's name, or `general`.
        domain: Of the images.
    """
    denoiser = load_denoiser(denoiser) if denoiser else None
    controller = None if policy in (None, "shipped") else load_controller(policy)
    trained = controller
    if not (controller and controller.fit):
        trained = shipped_policy(solver, denoiser, modality=modality, domain=domain)
    name = solver if isinstance(solver, str) else solver.name
    require(trained or policy != "shipped", f"no policy ships for solver {name} with this denoiser")

    if isinstance(solver, str) and trained and trained.fit:
        trained.fit.require_kind(solver_class(solver))
        solver = make_solver(solver, denoiser or trained.denoiser).changed(**trained.fit.options)
    else:
        solver = make_solver(solver, denoiser)
    controller = controller or trained or Schedule(solver.iterations)
    controller.check(solver)
    return solver, controller


def load_controller(policy: object) -> Controller:
    if isinstance(policy, Controller):
        return policy
    if plugins.is_reference(policy):
        return plugins.instance(str(policy), Controller, "policy")  # type: ignore[type-abstract]
    advice = "to use a function of observations, wrap it in tfpnp.envs.controller.AgentController"
    require(
        isinstance(policy, str | Path), f"a policy is a path or a Controller, not a {type(policy).__name__}; {advice}"
    )
    return Policy.load(Path(str(policy)).expanduser())
