"""Evaluation takes names or objects, and knows no modality."""

import csv
import os
from dataclasses import replace

import numpy as np
import pytest
from helpers import phantom

from tfpnp.data.conditions import Uniform
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import LearnedDenoiser, load_denoiser
from tfpnp.errors import InputError
from tfpnp.evaluation import comparison, report
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.gains import strongest
from tfpnp.evaluation.settings import Evaluation, Sweep
from tfpnp.modalities.holes import Inpaint
from tfpnp.solvers.hqs import Hqs
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules


class Scratched(Inpaint):
    conditions = {"missing": Uniform(0.3, 0.5), "method": ["needle", "knife"]}


@pytest.fixture
def quick(image_folder, monkeypatch):
    """Settings for a small evaluation that draws no figures."""
    monkeypatch.setattr(comparison, "write_report", lambda *_: None)
    return Evaluation(baselines=["zero_filled"], cases=2, data=DataSettings(path=str(image_folder), size=16))


@pytest.fixture
def undrawn(monkeypatch):
    """The report is written and its figures are built, but they are not rendered."""
    monkeypatch.setattr(report, "_publish", lambda *_: "")


def read_rows(folder):
    with (folder / "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def saved_policy(solver, folder, modality="mri", seen=()):
    policy = Policy.untrained(solver, Rules(max_steps=2), width=4, stops=False, modality=modality, seen=seen)
    policy.save(folder / "policy.safetensors")
    return folder


def test_objects_are_evaluated_with_their_own_conditions_as_columns_and_sweeps(smoothing, tmp_path, undrawn):
    (tmp_path / "images").mkdir()
    np.save(tmp_path / "images" / os.fsdecode(b"caf\xe9.npy"), phantom((16, 16)))
    modality = Scratched().with_settings(DataSettings(path=str(tmp_path / "images"), size=16))
    objects = {"modality": modality, "solver": Hqs(smoothing), "policy": Schedule(3, eta=0.3)}
    sweep = Sweep(conditions={"missing": [0.1, 0.6]})
    few, many = evaluate(Evaluation(baselines=[], cases=1, sweep=sweep, **objects), tmp_path)
    assert (few.name, many.name) == ("missing 0.1", "missing 0.6")
    first, second = read_rows(tmp_path)
    assert (first["method"], first["iterations"], first["missing"], second["missing"]) == ("learned", "3", "0.1", "0.6")
    assert first["condition_method"] == "needle"
    assert first["case"].startswith(r"caf\xe9.npy")
    assert float(first["psnr"]) > float(second["psnr"]) + 2
    assert r"caf\xe9.npy" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_modality_and_solver_are_the_policys_own_unless_named(quick, smoothing, tmp_path):
    settings = replace(quick, denoiser=smoothing, policy=saved_policy(Hqs(smoothing), tmp_path, "deblur"))
    (own,) = evaluate(settings, tmp_path)
    assert "kernel" in read_rows(tmp_path)[0]
    assert (own.methods[-1].solver.name, own.notes) == ("hqs", [])
    (other,) = evaluate(replace(settings, modality="inpaint"), tmp_path)
    assert other.notes == ["learned was trained on deblur, and is scored on inpaint."]
    saved_policy(Hqs(smoothing), tmp_path, "test_evaluation_choices:Scratched")
    with pytest.raises(InputError, match="name it with modality="):
        evaluate(settings, tmp_path)


def test_the_csv_keeps_its_columns_and_outlives_a_failing_report(quick, smoothing, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "write_report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        evaluate(replace(quick, denoiser=smoothing), tmp_path)
    columns = "method case psnr ssim iterations denoiser_calls seconds diverged sees_truth subject slices mask coils"
    assert list(read_rows(tmp_path)[0])[:15] == [*columns.split(), "acceleration", "noise"]


def test_a_sweep_of_an_unknown_condition_is_refused(quick, smoothing, tmp_path):
    with pytest.raises(InputError, match="unknown condition 'mask'; choose from: missing, noise"):
        evaluate(replace(quick, modality="inpaint", denoiser=smoothing, sweep=Sweep(masks=["lines"])), tmp_path)


def test_policies_share_the_cases_that_none_has_seen_and_each_denoiser_has_its_baselines(
    quick, tiny_denoiser, tmp_path
):
    items = evaluation_sets(quick.data)[0].items
    subjects = sorted({item.subject for item in items})
    network = load_denoiser(tiny_denoiser)
    other = LearnedDenoiser(network.architecture, {name: 1.5 * weight for name, weight in network.weights.items()})
    for name, denoiser, subject in zip("abc", (network, network, other), subjects, strict=False):
        seen = [item.fingerprint for item in items if item.subject == subject]
        saved_policy(Hqs(denoiser), tmp_path / name, seen=seen)
    policies = [tmp_path / name for name in "abc"]
    (results,) = evaluate(replace(quick, policy=policies, baselines=["dpir"], cases=3), tmp_path)
    assert {row["subject"] for row in read_rows(tmp_path)} == set(subjects[3:])
    rivals = {policy.name: strongest(results, policy).baseline for policy in results.policies}
    assert {name: rival.name for name, rival in rivals.items()} == {"a": "dpir", "b": "dpir", "c": "dpir (c)"}
    assert rivals["c"].solver.denoiser.identity == other.identity


@pytest.mark.parametrize("baseline", ["fitted_schedule", "tuned_defaults"])
def test_a_baseline_is_tuned_again_for_a_policy_that_stops_sooner(baseline, quick, smoothing, tmp_path, monkeypatch):
    monkeypatch.setattr(Hqs, "iterations", 3)
    options = {"solver": Hqs(smoothing), "policy": [Schedule(1), Schedule(3)], "validation_cases": 1}
    (results,) = evaluate(replace(quick, modality="inpaint", baselines=[baseline], **options), tmp_path)
    calls = {method.name: results.mean(method, "denoiser_calls") for method in results.methods}
    assert calls == {baseline: 3, f"{baseline}@1": 1, "Schedule": 1, "Schedule #2": 3}
