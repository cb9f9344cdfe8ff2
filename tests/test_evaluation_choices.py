"""Evaluation takes names or objects, and knows no modality."""

import csv
import os
from dataclasses import replace

import numpy as np
import pytest
from helpers import phantom

from tfpnp.data.conditions import Uniform
from tfpnp.data.settings import DataSettings
from tfpnp.errors import InputError
from tfpnp.evaluation import comparison
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.settings import Evaluation, Sweep
from tfpnp.modalities import Inpaint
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


def read_rows(folder):
    with (folder / "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def saved_policy(solver, folder, modality="mri", seen=()):
    policy = Policy.untrained(solver, Rules(max_steps=2), width=4, stops=False, modality=modality, seen=seen)
    policy.save(folder / "policy.safetensors")
    return folder


def test_objects_are_evaluated_with_their_own_conditions_as_columns_and_sweeps(smoothing, tmp_path):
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
