"""The policies under test, with the modality and solver that they are scored on."""

from dataclasses import dataclass

from tfpnp.data.modality import MODALITIES, Modality, make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.evaluation.settings import Evaluation
from tfpnp.evaluation.text import label
from tfpnp.solvers import SOLVERS, Solver
from tfpnp.tuning.choice import choose_controller, load_controller
from tfpnp.tuning.controllers import Controller


@dataclass(frozen=True)
class Contender:
    """A policy under test, and the solver that it drives."""

    name: str
    solver: Solver
    controller: Controller
    description: str


def choose_contenders(settings: Evaluation) -> tuple[Modality, Solver, list[Contender]]:
    """The modality, the baselines' solver, and the policies: none if none is given and none ships."""
    given = None if settings.policy in (None, "shipped") else load_controller(settings.policy)
    fit = given.fit if given else None
    modality = _modality(settings, fit.modality if fit else "mri")
    name = settings.solver or (fit.solver if fit and fit.solver in SOLVERS else "admm")
    solver, controller = choose_controller(name, settings.denoiser, given or settings.policy, real=modality.real)
    modality = modality.suited_to(solver.needs_conditions)
    if not (given or controller.fit):
        return modality, solver, []
    description = f"The policy {label(settings.policy)}." if given else f"The policy shipped for {solver.name}."
    return modality, solver, [Contender("learned", solver, controller, description)]


def _modality(settings: Evaluation, trained_on: str) -> Modality:
    """An object keeps its own settings unless `data` is given."""
    advice = "name it with modality=module:Class, since a stored file never imports code"
    require(settings.modality or trained_on in MODALITIES, f"the policy was trained on modality {trained_on}; {advice}")
    keeps_its_own = isinstance(settings.modality, Modality) and settings.data == DataSettings()
    return make_modality(settings.modality or trained_on, None if keeps_its_own else settings.data)
