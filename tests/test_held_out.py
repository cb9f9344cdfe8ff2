"""Training and evaluating with no reference."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_examples, refusal
from scans import simulate

from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import train_policy
from tfpnp.commands import evaluate, train
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.held_out import HeldOutRecipe
from tfpnp.data.modality import make_modality
from tfpnp.denoisers import TotalVariation
from tfpnp.mri import masks
from tfpnp.solvers import make_solver
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules


@pytest.fixture(scope="module")
def undersampled(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("undersampled"), np.random.default_rng(0)
    for subject in range(5):
        kspace = simulate(seed=subject)[0]
        np.save(folder / f"scan{subject}.npy", kspace * masks.lines(kspace.shape[-2:], 1.8, rng, centre=10))
    return folder


def test_the_true_image_scores_the_noise_and_the_truth_is_not_used():
    examples = make_examples(2, (48, 40), coils=3, noise=0.02)
    held = HeldOutRecipe(replace(examples, truth=examples.truth * torch.nan), torch.tensor([1, 2])).simulate()
    expected = -10 * (2 * examples.problem.noise_std.flatten() ** 2).log10()
    assert held.psnr(examples.exact).tolist() == pytest.approx(expected.tolist(), abs=0.6)
    assert (held.psnr(held.problem.zero_filled) < expected - 1).all()
    assert not (held.problem.measurements * held.readout.mask).any()


def test_a_policy_learns_true_quality_from_held_out_error(small_data, tmp_path):
    solver = make_solver("hqs", TotalVariation(strength=0.2, steps=3))
    data = replace(small_data, noise=[0.01, 0.01])
    agent = AgentSettings(width=16, replays=1, learning_rate=1e-2, stops=False)
    settings = PolicyTraining(30, 30, 4, modality="inpaint", reward="held_out", data=data, agent=agent)
    train_policy(replace(settings, rules=Rules(max_steps=3)), tmp_path, solver)
    examples = [case.example for case in evaluation_sets(data, modality="inpaint")[0].cases(4)]
    untrained = Policy.untrained(solver, Rules(max_steps=3), width=4, stops=False)
    before, after = (
        np.mean([example.psnr(solve(solver, example.problem, policy).image).item() for example in examples])
        for policy in (untrained, Policy.load(tmp_path))
    )
    assert after > before + 2


def test_undersampled_scans_train_a_denoiser_and_are_ranked_by_held_out_error(call, tiny, undersampled, tmp_path):
    scans = f"data.path={undersampled}"
    assert "reward=held_out" in refusal(call, train, *tiny, scans)
    call(train, *tiny, scans, "agent=joint", "reward=held_out", "hydra.run.dir=run")
    assert Policy.load(tmp_path / "run").denoiser is not None

    quick = ["validation_cases=1", "baselines=[zero_filled,untuned_constant]", "hydra.run.dir=report"]
    call(evaluate, "policy=run", scans, *quick)
    rows = {row["method"]: row for row in csv.DictReader((tmp_path / "report/results.csv").read_text().splitlines())}
    assert not {"psnr", "ssim", "object_psnr"} & set(rows["learned"])
    assert float(rows["untuned_constant"]["held_out_score"]) > float(rows["zero_filled"]["held_out_score"])
    for name in ("report.html", "tables.md"):
        text = (tmp_path / "report" / name).read_text("utf-8")
        assert "held-out score" in text
        assert "PSNR gain" not in text


def test_a_cache_that_cannot_be_written_costs_only_time(undersampled, small_data, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFPNP_CACHE", str(tmp_path / "file"))
    modality = make_modality("mri", replace(small_data, path=str(undersampled))).scored_by("held_out")
    assert next(evaluation_sets(modality=modality)[0].cases(1)).example.problem.operator.maps.any()
