"""A whole evaluation: build the methods, give each the same cases, and write the results."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from tfpnp import ranks
from tfpnp.data.dataset import Dataset, evaluation_sets
from tfpnp.data.modality import Modality
from tfpnp.data.settings import Reward
from tfpnp.errors import require
from tfpnp.evaluation.baselines import BASELINES, Baselines, LeftOutError
from tfpnp.evaluation.contenders import Setup, choose_contenders
from tfpnp.evaluation.experiments import experiments_of
from tfpnp.evaluation.report import write_report
from tfpnp.evaluation.results import Results, write_csv
from tfpnp.evaluation.scoring import Method, always
from tfpnp.evaluation.settings import CLASSICAL, Evaluation
from tfpnp.evaluation.testing import Tester
from tfpnp.hardware import choose_device
from tfpnp.solvers import make_solver, solver_class


def evaluate(settings: Evaluation, folder: str | Path) -> list[Results]:
    """Score policies and baselines on the same cases.

    Args:
        settings: Its modality, solver, denoiser and policies may be names or objects.
        folder: Gets `results.csv`, `report.html`, the tables and the figures.

    Returns:
        The results of each experiment: one, unless conditions are swept.
    """
    folder = Path(folder)
    device = choose_device(settings.device)
    modality, setups = choose_contenders(settings)
    _named_baselines(settings.baselines, modality)
    seen = {fingerprint for setup in setups for c in setup.contenders for fingerprint in c.controller.seen}
    test, validation = evaluation_sets(seen=seen, modality=modality.scored_by(Reward.held_out))  # Any file will do.
    has_reference = any(item.has_reference for item in test.items)
    modality = modality.scored_by(settings.reward or (Reward.psnr if has_reference else Reward.held_out))
    experiments = list(experiments_of(settings.sweep, modality))

    testers = []
    for experiment in experiments:
        results = Results(
            title=experiment.title, snr=experiment.snr, notes=list(_notes(setups, test)), reward=modality.reward
        )
        testers.append(Tester(results, Dataset(test.items, experiment.modality), settings, device, folder))
        _compare(testers[-1], setups, Dataset(validation.items, experiment.modality), device)
        if ranks.is_first():
            write_csv([tester.results for tester in testers], folder / "results.csv")
    for tester in testers:
        tester.add_pictures()
    if ranks.is_first():
        for tester in testers if settings.diagnostics else ():
            tester.diagnose()
        write_report([tester.results for tester in testers], settings, folder)
    return [tester.results for tester in testers]


def _named_baselines(names: list[str], modality: Modality) -> dict[str, str]:
    """For each name in the results, the NAME or SOLVER:NAME of its baseline. Raises InputError for an unknown one.

    A baseline that is asked for under two names runs once, under the modality's.
    """
    own = modality.baselines
    asked = [name for given in names for name in (own if given == CLASSICAL else [given])]
    renamed = {own[name] for name in asked if name in own}
    entries = {name: own.get(name, name) for name in asked if name in own or name not in renamed}
    for entry in entries.values():
        solver, _, name = entry.rpartition(":")
        advice = f"choose from {', '.join([CLASSICAL, *own])}, or with or without SOLVER: {', '.join(BASELINES)}"
        require(name in BASELINES, f"unknown baseline {entry!r}; {advice}")
        if solver:
            solver_class(solver)
    return entries


def _compare(tester: Tester, setups: list[Setup], validation: Dataset, device: torch.device) -> None:
    """Each setup gets baselines of its own, so that no gain comes from a better denoiser."""
    builders, methods = [], []
    for number, setup in enumerate(setups):
        policies = [contender.controller for contender in setup.contenders]
        builders.append(Baselines(setup.solver, validation, tester.settings, device, policies))
        methods += [replace(m, setup=number) for m in _baselines(builders[-1], tester, _suffix(setups, number))]
        for c in setup.contenders:
            method = Method(c.name, setup.solver, always(c.controller), c.description)
            methods.append(replace(method, setup=number, configuration=c.configuration))
    require(methods, " ".join(["there is nothing to evaluate: no baselines and no policy.", *tester.results.notes]))
    tester.score(methods)
    shorter = [
        method
        for number, builder in enumerate(builders)
        for method in _at_equal_calls(builder, tester.results, number, _suffix(setups, number))
    ]
    if shorter:
        tester.score(shorter)


def _baselines(own: Baselines, tester: Tester, suffix: str) -> Iterator[Method]:
    """Those of other solvers get the same denoiser."""
    for shown, entry in _named_baselines(tester.settings.baselines, own.dataset.modality).items():
        solver, _, name = entry.rpartition(":")
        builder = own
        if solver:
            builder = Baselines(make_solver(solver, own.solver.denoiser), own.dataset, tester.settings, own.device)
        try:
            method = BASELINES[name](builder)
        except LeftOutError as reason:
            tester.results.notes.append(f"{shown}{suffix} is left out: {reason}.")
            continue
        description = method.description if shown == entry else f"It stands for {entry}. {method.description}"
        yield replace(method, name=shown + suffix, description=description)


def _at_equal_calls(builder: Baselines, results: Results, setup: int, suffix: str) -> Iterator[Method]:
    """The most flexible baseline that ran, tuned again for each policy that takes fewer iterations than it does."""
    by_name = {method.name: method for method in results.methods}
    name = next((name for name in ("fitted_schedule", "tuned_defaults") if name + suffix in by_name), None)
    if name is None:
        return
    longest = max(score.iterations for score in results.scores[name + suffix])
    lengths = {math.ceil(results.mean(policy, "iterations")) for policy in results.policies if policy.setup == setup}
    for length in sorted(length for length in lengths if 0 < length < longest):
        method = builder.shortened(replace(by_name[name + suffix], name=name), length)
        yield replace(method, name=method.name + suffix)


def _suffix(setups: list[Setup], number: int) -> str:
    """It tells the baselines of further setups from those of the first."""
    return f" ({setups[number].contenders[0].name})" if number and setups[number].contenders else ""


def _notes(setups: list[Setup], test: Dataset) -> Iterator[str]:
    for number, setup in enumerate(setups):
        if not setup.contenders:
            yield f"No policy ships for {setup.solver.name} with this denoiser; train one and give policy=."
        elif number:
            names = ", ".join(contender.name for contender in setup.contenders)
            yield f"Baselines marked{_suffix(setups, number)} have the solver and the denoiser of: {names}."
        for contender in setup.contenders:
            fit = contender.controller.fit
            if test.fingerprints & contender.controller.seen:
                yield f"NOT A TEST SCORE: {contender.name} was trained or validated on these files."
            if fit and fit.modality != test.modality.name:
                yield f"{contender.name} was trained on {fit.modality}, and is scored on {test.modality.name}."
