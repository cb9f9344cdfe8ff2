"""A whole evaluation: build the methods, give each the same cases, and write the results."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from tqdm import tqdm

from tfpnp import batches, ranks
from tfpnp.data.dataset import Case, Dataset, evaluation_sets
from tfpnp.diagnostics import diagnose_denoiser, diagnose_run
from tfpnp.errors import require
from tfpnp.evaluation.baselines import BASELINES, Baselines
from tfpnp.evaluation.contenders import Contender, choose_contenders
from tfpnp.evaluation.experiments import experiments_of
from tfpnp.evaluation.report import write_report
from tfpnp.evaluation.results import Results, write_csv
from tfpnp.evaluation.scoring import Method, always, score_cases
from tfpnp.evaluation.settings import Evaluation
from tfpnp.hardware import choose_device
from tfpnp.solvers import Solver, make_solver
from tfpnp.tuning.policy import Policy

CASES_IN_MEMORY = 16
DIAGNOSED_NOISE = 0.05


def evaluate(settings: Evaluation, folder: Path) -> list[Results]:
    """Write results.csv and report.html to the folder. Returns the results of each experiment: by default one."""
    for entry in settings.baselines:
        known = entry.rpartition(":")[2] in BASELINES
        require(known, f"unknown baseline {entry!r}; choose from, with or without SOLVER: {', '.join(BASELINES)}")
    device = choose_device(settings.device)
    modality, solver, contenders = choose_contenders(settings)
    planned = list(experiments_of(settings.sweep, modality))
    seen = frozenset().union(*(contender.controller.seen for contender in contenders))
    test, validation = evaluation_sets(seen=seen, modality=modality)

    experiments = []
    for experiment in planned:
        methods = _methods(settings, solver, contenders, Dataset(validation.items, experiment.modality), device)
        results = Results(methods, experiment.title, experiment.snr, _notes(contenders, solver, test))
        _run(results, Dataset(test.items, experiment.modality), settings, device)
        experiments.append(results)
        if ranks.is_first():
            write_csv(experiments, folder / "results.csv")
    if ranks.is_first():
        for results in experiments if settings.diagnostics else ():
            _diagnose(results, next(iter(results.pictured.values()))[0], device)
        write_report(experiments, settings, folder / "report.html")
    return experiments


def _methods(
    settings: Evaluation, solver: Solver, contenders: list[Contender], validation: Dataset, device: torch.device
) -> list[Method]:
    """Other solvers get the same denoiser as the one evaluated."""
    methods = []
    controller = contenders[0].controller if contenders else None
    for entry in dict.fromkeys(settings.baselines):
        name, _, baseline = entry.rpartition(":")
        own = make_solver(name, solver.denoiser) if name else solver
        policy = controller if isinstance(controller, Policy) and own is solver else None
        if method := BASELINES[baseline](Baselines(own, validation, settings.validation_cases, device, policy)):
            methods.append(replace(method, name=entry))
    methods += [Method(c.name, c.solver, always(c.controller), c.description) for c in contenders]
    require(methods, "there is nothing to evaluate: no baselines and no policy")
    return methods


def _notes(contenders: list[Contender], solver: Solver, test: Dataset) -> list[str]:
    if not contenders:
        return [f"No policy ships for {solver.name} with this denoiser; train one and give policy=."]
    notes = []
    for contender in contenders:
        fit = contender.controller.fit
        if test.fingerprints & contender.controller.seen:
            notes.append(f"NOT A TEST SCORE: {contender.name} was trained or validated on these files.")
        if fit and fit.modality != test.modality.name:
            notes.append(f"{contender.name} was trained on {fit.modality}, and is scored on {test.modality.name}.")
    return notes


def _run(results: Results, test: Dataset, settings: Evaluation, device: torch.device) -> None:
    count, cases = test.test_cases(settings.cases, settings.seed)
    with tqdm(
        desc=f"Evaluating {results.name}".strip(),
        total=count,
        unit="slice",
        mininterval=1,
        disable=not ranks.is_first(),
    ) as bar:
        while chunk := list(islice(cases, CASES_IN_MEMORY)):
            by_method = [score_cases(method, chunk, device) for method in results.methods]
            for case, *scores in zip(chunk, *by_method, strict=True):
                results.add(case, scores)
            bar.update(len(chunk))
    results.gather()


def _diagnose(results: Results, case: Case, device: torch.device) -> None:
    example = batches.to_device(case.example, device)
    image = example.problem.backprojection if example.exact is None else example.exact
    noise = torch.randn(image.shape[2:], dtype=image.dtype, generator=torch.Generator().manual_seed(0)).to(device)
    noisy = image[0, 0] + DIAGNOSED_NOISE * 2**0.5 * noise
    results.denoiser = diagnose_denoiser(results.methods[-1].solver.denoiser, noisy, DIAGNOSED_NOISE)
    if example.exact is None:
        results.notes.append("Runs are diagnosed only for simulated problems whose operator is known.")
        return
    for method in results.methods:
        if method.solver.iterations and not method.sees_truth:
            results.runs[method.name] = diagnose_run(method.solver, example.problem, image, method.controller(case))
