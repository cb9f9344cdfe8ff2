"""A whole evaluation: build the methods, give each the same cases, and write the results."""

import json
from dataclasses import asdict, replace
from itertools import islice, product
from pathlib import Path

import torch
from tqdm import tqdm

from tfpnp import batches, ranks
from tfpnp.data.dataset import Case, Dataset, evaluation_sets
from tfpnp.data.modality import make_modality
from tfpnp.diagnostics import diagnose_denoiser, diagnose_run
from tfpnp.errors import require
from tfpnp.evaluation.baselines import BASELINES, Baselines
from tfpnp.evaluation.report import write_report
from tfpnp.evaluation.results import Results, write_csv
from tfpnp.evaluation.scoring import Method, score_cases
from tfpnp.evaluation.settings import Evaluation
from tfpnp.hardware import choose_device
from tfpnp.solvers import Solver, make_solver
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.policy import Policy

CASES_IN_MEMORY = 16
DIAGNOSED_NOISE = 0.05


def evaluate(settings: Evaluation, folder: Path) -> list[Results]:
    """Write results.csv and report.html to the folder. Returns the results of each experiment: by default one."""
    for entry in settings.baselines:
        known = entry.rpartition(":")[2] in BASELINES
        require(known, f"unknown baseline {entry!r}; choose from, with or without SOLVER: {', '.join(BASELINES)}")
    device = choose_device(settings.device)
    modality = make_modality(settings.modality or "mri", settings.data)
    solver, controller = choose_controller(settings.solver, settings.denoiser, settings.policy, real=modality.real)
    seen = controller.seen
    modality = modality.suited_to(solver.needs_conditions)
    test, validation = evaluation_sets(seen=seen, modality=modality)

    experiments, sweep = [], settings.sweep
    snrs: list[float | None] = [*sweep.snrs] or [None]
    for mask, acceleration, snr in product(sweep.masks or [""], sweep.accelerations or [0.0], snrs):
        own = modality.under({name: value for name, value in (("mask", mask), ("acceleration", acceleration)) if value})
        if snr is not None:
            own = own.with_settings(replace(own.settings, snr=snr))
        title = ", ".join(filter(None, [mask, f"R = {acceleration:g}" if acceleration else ""]))
        results = Results(_methods(settings, solver, controller, Dataset(validation.items, own), device), title, snr)
        if not isinstance(controller, Policy):
            results.notes.append(f"No policy ships for {solver.name} with this denoiser; train one and give policy=.")
        elif test.fingerprints & seen:
            results.notes.append("NOT A TEST SCORE: the policy was trained or validated on all of these files.")
        _run(results, Dataset(test.items, own), settings, device)
        experiments.append(results)
    if ranks.is_first():
        write_csv(experiments, folder / "results.csv")
        write_report(experiments, json.dumps(asdict(settings), indent=2, ensure_ascii=False), folder / "report.html")
    return experiments


def _methods(
    settings: Evaluation, solver: Solver, controller: Controller, validation: Dataset, device: torch.device
) -> list[Method]:
    """Other solvers get the same denoiser as the one evaluated."""
    methods = []
    for entry in dict.fromkeys(settings.baselines):
        name, _, baseline = entry.rpartition(":")
        own = make_solver(name, solver.denoiser) if name else solver
        policy = controller if isinstance(controller, Policy) and own is solver else None
        if method := BASELINES[baseline](Baselines(own, validation, settings.validation_cases, device, policy)):
            methods.append(replace(method, name=entry))
    if isinstance(controller, Policy):
        description = (
            f"The policy in {settings.policy}." if settings.policy else f"The policy shipped for {solver.name}."
        )
        methods.append(Method("learned", solver, lambda case: controller, description))
    require(methods, "there is nothing to evaluate: no baselines and no policy")
    return methods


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
    if settings.diagnostics and results.pictured and ranks.is_first():
        _diagnose(results, next(iter(results.pictured.values()))[0], device)


def _diagnose(results: Results, case: Case, device: torch.device) -> None:
    example = batches.to_device(case.example, device)
    image = example.problem.backprojection if example.exact is None else example.exact
    noise = torch.randn(image.shape[2:], dtype=image.dtype, generator=torch.Generator().manual_seed(0)).to(device)
    noisy = image[0, 0] + DIAGNOSED_NOISE * 2**0.5 * noise
    results.denoiser = diagnose_denoiser(results.methods[-1].solver.denoiser, noisy, DIAGNOSED_NOISE)
    if example.exact is None:
        results.notes.append("Runs are diagnosed only for simulated scans with their true maps.")
        return
    for method in results.methods:
        if method.solver.iterations and not method.sees_truth:
            results.runs[method.name] = diagnose_run(method.solver, example.problem, image, method.controller(case))
