"""Laws for every modality, and a user's own from training to the report."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, refusal

from tfpnp.commands import evaluate, train
from tfpnp.data.conditions import Chance, LogUniform, Mix, Uniform
from tfpnp.data.dataset import training_sets
from tfpnp.data.modality import MODALITIES, make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import TotalVariation
from tfpnp.errors import InputError
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.solvers import SOLVERS, make_solver
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy

OTHERS = [name for name in MODALITIES if name != "mri"]


@pytest.fixture(scope="module", params=OTHERS)
def example(request, image_folder):
    settings = DataSettings(path=str(image_folder), size=32, noise=[0.02, 0.02])
    if "noise" not in make_modality(request.param).mix.distributions:
        settings = DataSettings(path=str(image_folder), size=32, conditions={"cells": 30})
    return next(training_sets(settings, modality=request.param)[1].cases(1)).example


def test_the_noise_is_what_the_problem_says(example):
    problem = example.problem
    if isinstance(operator := problem.operator, NonCartesianOperator):  # Its samples are weighted.
        noise = (problem.residual(example.exact) / operator.weigh(1))[problem.measurements != 0]
        assert noise.real.std() == pytest.approx(0.02 * example.peak.item(), rel=0.2)
        assert problem.noise_std.item() == pytest.approx(operator.weigh_noise(0.02 * example.peak).item())
        return
    noise = problem.residual(example.exact)[problem.measurements != 0]
    assert noise.std() == pytest.approx(problem.noise_std.item(), rel=0.2)
    if problem.least_squares:
        assert problem.noise_std.item() == pytest.approx(0.02 * example.peak.item())


def test_every_solver_runs_or_refuses_with_the_reason(example):
    start = example.psnr(example.problem.zero_filled)
    for name in SOLVERS:
        solver = make_solver(name, TotalVariation(steps=5))
        if solver.needs_least_squares and not example.problem.least_squares:
            with pytest.raises(InputError, match="needs a least-squares data term"):
                solve(solver, example.problem, Schedule(1))
            continue
        if "vdamp" in name:
            with pytest.raises(InputError, match="needs Cartesian MRI"):
                solve(solver, example.problem, Schedule(1))
            continue
        solution = solve(solver, example.problem, Schedule(min(solver.iterations, 6)))
        assert not solution.diverged, name
        if name == "damp":  # It starts from zero, far behind a filtered back-projection.
            assert example.psnr(solution.image) > example.psnr(0 * solution.image) + 3
            continue
        allowance = 2 if example.problem.least_squares else 6  # The defaults are made for Gaussian noise.
        assert example.psnr(solution.image) > start - allowance, name


def test_a_mix_draws_what_it_declares_and_can_be_narrowed(rng):
    mix = Mix({"a": ["x", "y"], "b": LogUniform(1, 100), "c": Uniform(-1, 1), "d": Chance(0.25)})
    drawn = mix.spread(200, rng)
    assert [sum(c["a"] == "x" for c in drawn), sum(c["d"] for c in drawn)] == pytest.approx([100, 50], abs=4)
    assert [sum(c["b"] < 10 for c in drawn), sum(c["c"] < 0 for c in drawn)] == pytest.approx([100, 100], abs=4)
    assert mix.narrowed({"a": "z", "b": 3, "c": [0, 0], "d": True}).random(rng) == {"a": "z", "b": 3, "c": 0, "d": True}
    for overrides, message in (({"e": 1}, "unknown condition 'e'"), ({"b": [3, 1]}, "lowest"), ({"c": "z"}, "number")):
        with pytest.raises(InputError, match=message):
            mix.narrowed(overrides)


def test_a_signed_image_is_scored_with_its_sign(rng):
    modality = make_modality("inpaint", DataSettings(noise=[0, 0], conditions={"missing": 0}))
    modality.domain = "real"
    example = modality.measure(torch.linspace(-1, 1, 256).view(16, 16), modality.mix.random(rng), rng)
    assert example.psnr(example.exact) > 100 > 10 > example.psnr(-example.exact)


def test_a_users_modality_gets_a_report_with_its_conditions_as_columns(call, tiny, image_folder, monkeypatch, tmp_path):
    assert len((ROOT / "examples/own_modality.py").read_text().splitlines()) <= 40
    monkeypatch.syspath_prepend(ROOT / "examples")
    own = "modality=own_modality:MissingWedge"
    call(train, *tiny, own, "hydra.run.dir=run")
    assert Policy.load(tmp_path / "run").fit.modality == "MissingWedge"
    assert "modality=" in refusal(call, evaluate, "policy=run")
    small = [f"data.path={image_folder}", "data.size=16", "cases=4", "validation_cases=1"]
    call(evaluate, own, "policy=run", *small, "baselines=[untuned_constant]", "hydra.run.dir=report")
    rows = list(csv.DictReader((tmp_path / "report/results.csv").read_text().splitlines()))
    assert {row["axis"] for row in rows} == {"rows", "columns"}
    assert all(20 <= float(row["wedge"]) <= 70 for row in rows)
    assert "wedge" in (tmp_path / "report/report.html").read_text()


def test_a_users_mask_trains_on_whole_images(small_data, tmp_path, rng):
    np.save(tmp_path / "mask.npy", rng.random((32, 32)) < 0.4)
    settings = replace(small_data, crop=16, truncation=2.0, masks=[str(tmp_path / "mask.npy")])
    assert training_sets(settings)[0].draw(rng).truth.shape == (1, 32, 32)
