"""The policies under test, with the modality and the solvers that they are scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfpnp.data.modality import MODALITIES, Modality, make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import load_denoiser
from tfpnp.errors import InputError, require
from tfpnp.evaluation.runs import differences, sweep_runs
from tfpnp.evaluation.settings import Evaluation
from tfpnp.evaluation.text import label, printable
from tfpnp.solvers import SOLVERS, Solver
from tfpnp.training import checkpoints
from tfpnp.tuning import policy
from tfpnp.tuning.choice import choose_controller, load_controller
from tfpnp.tuning.controllers import Controller


@dataclass(frozen=True)
class Contender:
    """A policy under test.

    Attributes:
        configuration: Shared by policies whose training differed only in its seed.
    """

    name: str
    controller: Controller
    description: str
    configuration: str


@dataclass(frozen=True)
class Setup:
    """A solver with its options and denoiser, and the policies that drive it."""

    solver: Solver
    contenders: list[Contender] = field(default_factory=list)


def choose_contenders(settings: Evaluation) -> tuple[Modality, list[Setup]]:
    """The modality, and at least one setup. It has no policy if none is given and none ships."""
    choices = list(_expanded(settings.policy))
    require(choices, "policy=[] names no policy; leave it out for the shipped one")
    given = [None if choice in (None, "shipped") else load_controller(choice) for choice in choices]
    fits = [controller.fit for controller in given if controller and controller.fit]
    modality = _modality(settings, {fit.modality for fit in fits})
    denoiser = settings.denoiser and load_denoiser(settings.denoiser)
    usual_solver = next((fit.solver for fit in fits if fit.solver in SOLVERS), "admm")

    names = _names(choices, taken=[*settings.baselines, *modality.baselines])
    setups: list[Setup] = []
    for choice, loaded, (name, configuration) in zip(choices, given, names, strict=True):
        own_solver = loaded.fit.solver if loaded and loaded.fit else usual_solver
        advice = "name it with solver=module:Class, since a stored file never imports code"
        require(settings.solver or own_solver in SOLVERS, f"the policy was trained for solver {own_solver}; {advice}")
        kind = settings.solver or own_solver
        domain = "real" if modality.real else "complex"
        solver, controller = choose_controller(
            kind, denoiser, loaded or choice, modality=modality.family, domain=domain
        )
        setup = next((setup for setup in setups if _same(setup.solver, solver)), None)
        if setup is None:
            setup = Setup(solver)
            setups.append(setup)
        if loaded or controller.fit:
            description = f"The policy {label(choice)}." if loaded else f"The policy shipped for {solver.name}."
            setup.contenders.append(Contender(name, controller, description, configuration))
    for setup in setups:
        modality = modality.suited_to(setup.solver.needs_conditions)
    return modality, setups


def _expanded(choices: Any) -> Iterator[Any]:
    """With each sweep's folder replaced by its runs."""
    for choice in choices if isinstance(choices, list | tuple) else [choices]:
        choice = str(choice) if isinstance(choice, int | float) else choice  # Hydra reads the folder 0 as a number.
        folder = _as_path(choice)
        if folder and not (folder / policy.FILE_NAME).exists() and (runs := sweep_runs(folder, policy.FILE_NAME)):
            yield from runs
        else:
            yield choice


def _as_path(choice: Any) -> Path | None:
    return Path(choice).expanduser() if isinstance(choice, str | Path) and choice != "shipped" else None


def _names(choices: Sequence[Any], taken: Sequence[str]) -> list[tuple[str, str]]:
    """Each policy's name and configuration. A single one is `learned`."""
    if len(choices) == 1:
        return [("learned", "learned")]
    trainings = {i: saved for i, choice in enumerate(choices) if (saved := _training_settings(choice))}
    changes = dict(zip(trainings, differences(list(trainings.values())), strict=True))
    unseeded = differences([{**saved, "seed": None} for saved in trainings.values()])
    configurations = dict(zip(trainings, unseeded, strict=True))

    names: list[str] = []
    for i, choice in enumerate(choices):
        name = _short_name(choice or "shipped")
        if name.isdigit():  # The number of a sweep's job says less than what it changed.
            name = printable(changes.get(i) or f"run {name}")
        names.append(f"{name} #{i + 1}" if name in (*names, *taken) else name)
    return [(name, printable(configurations.get(i, name) or "trained")) for i, name in enumerate(names)]


def _short_name(choice: Any) -> str:
    path = _as_path(choice)
    if path is None:
        return label(choice)
    return printable(path.absolute().parent.name if path.name in ("", policy.FILE_NAME) else path.name)


def _training_settings(choice: Any) -> dict[str, Any] | None:
    """A policy needs no checkpoint beside it, but without one its seed is unknown."""
    path = _as_path(choice)
    try:
        return checkpoints.saved_settings(path.parent if path.name == policy.FILE_NAME else path) if path else None
    except InputError:
        return None


def _same(first: Solver, second: Solver) -> bool:
    same_kind = type(first) is type(second) and first.options == second.options
    return same_kind and first.denoiser.identity == second.denoiser.identity


def _modality(settings: Evaluation, trained_on: set[str]) -> Modality:
    """An object keeps its own settings unless `data` is given."""
    if settings.modality:
        keeps_its_own = isinstance(settings.modality, Modality) and settings.data == DataSettings()
        return make_modality(settings.modality, None if keeps_its_own else settings.data)
    name, *others = sorted(trained_on) or ["mri"]
    require(not others, f"the policies were trained on {name} and {', '.join(others)}; choose one with modality=")
    advice = "name it with modality=module:Class, since a stored file never imports code"
    require(name in MODALITIES, f"the policy was trained on modality {name}; {advice}")
    return make_modality(name, settings.data)
