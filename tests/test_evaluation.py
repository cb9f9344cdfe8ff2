import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SmoothingDenoiser, make_examples, phantom
from scipy import stats
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tfpnp import batches
from tfpnp.evaluation.baselines import BASELINES
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.constants import ConstantTuner
from tfpnp.evaluation.descent import Descended
from tfpnp.evaluation.metrics import mean_with_interval, ssim
from tfpnp.evaluation.search import climb
from tfpnp.evaluation.settings import Evaluation
from tfpnp.solvers import make_solver
from tfpnp.solvers.admm import Admm
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules

CPU = torch.device("cpu")


def test_metrics_agree_with_scikit_image():
    examples = make_examples(1, (40, 33))
    image, peak = examples.problem.backprojection, examples.peak.item()
    truth, magnitude = examples.truth[0].numpy(), image.abs()[0, 0].numpy()
    assert examples.psnr(image).item() == pytest.approx(peak_signal_noise_ratio(truth, magnitude, data_range=peak))
    expected = structural_similarity(truth, magnitude, data_range=peak)
    assert ssim(image.abs()[0], examples.truth, examples.peak).item() == pytest.approx(expected, abs=1e-4)


def test_intervals_are_students_over_subjects_and_repeats_do_not_narrow_them():
    values = [0.3, 0.9, 0.4, 1.5]
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    for repeats in (1, 10):
        mean, reach = mean_with_interval(values * repeats, list("abcd") * repeats)
        assert (mean - reach, mean + reach) == pytest.approx(expected)
    assert mean_with_interval(values, ["a"] * 4)[1] is None


def test_the_search_widens_until_its_best_point_is_inside():
    tried = []

    def score(points):
        tried.extend(points)
        return [-((a - 13) ** 2) - 3 * (a + b - 15) ** 2 for a, b in points]

    assert climb((6, 8), score) == (13, 2)
    assert {(13 + i, 2 + j) for i in (-1, 0, 1) for j in (-1, 0, 1)} <= set(tried)
    assert len(tried) == len(set(tried))


def test_the_tuned_stop_is_the_earliest_near_the_best(smoothing):
    examples, solver = make_examples(2, (16, 16), coils=4, noise=0.003), make_solver("admm", smoothing)
    schedule = ConstantTuner(solver, 30, CPU).tune(batches.split(examples, 2))
    curve, constant = [], Schedule(30, **{name: values[0] for name, values in schedule.values.items()})
    solve(solver, examples.problem, constant, watch=lambda image: curve.append(examples.psnr(image).mean().item()))
    assert curve[schedule.max_iterations] >= max(curve) - 0.05 > max(curve[: schedule.max_iterations])


def test_tuning_is_cached_for_the_same_data_and_denoiser_only(smoothing, monkeypatch):
    class Other(SmoothingDenoiser):
        pass

    def tune(denoiser, seed):
        return ConstantTuner(make_solver("admm", denoiser), 4, CPU).tune([make_examples(1, coils=1, seed=seed)])

    first = tune(smoothing, 7)
    monkeypatch.setattr(ConstantTuner, "_curves", None)
    np.testing.assert_equal(tune(smoothing, 7).values, first.values)
    for denoiser, seed in ((smoothing, 8), (Other(), 7)):
        with pytest.raises(TypeError):
            tune(denoiser, seed)


def test_a_full_evaluation_keeps_names_as_text(small_data, image_folder, tiny_denoiser, tmp_path, monkeypatch):
    monkeypatch.setattr(Admm, "iterations", 4)
    names = ["=1+1, é.png", "<script>$x^$[b].png"]
    (tmp_path / "test").mkdir()
    for seed, name in enumerate(names):
        np.save(tmp_path / "image.npy", phantom((32, 32), 50 + seed))
        shutil.move(tmp_path / "image.npy", tmp_path / "test" / name.replace(".png", ".npy"))
    policy = Policy.untrained(make_solver("admm", tiny_denoiser), Rules(max_steps=4), width=8, stops=True)
    policy.save(tmp_path / "policy.safetensors")
    data = replace(small_data, path=str(tmp_path / "test"), val_path=str(image_folder), coils=[1], masks=["lines"])
    settings = Evaluation(policy=str(tmp_path), baselines=list(BASELINES), cases=2, validation_cases=2, data=data)
    evaluate(settings, tmp_path)

    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    psnr = {name: np.array([float(r["psnr"]) for r in rows if r["method"] == name]) for name in [*BASELINES, "learned"]}
    assert all(len(values) == 2 for values in psnr.values())
    assert psnr["learned"] == pytest.approx(psnr["untuned_constant"], abs=0.01)  # The same measurements and actions.
    assert (psnr["oracle"] >= psnr["tuned_constant"] - 0.01).all()
    assert {row["method"] for row in rows if row["sees_truth"] == "True"} == {"greedy", "oracle", "best_schedule"}
    assert {row["case"].split(" #")[0] for row in rows} == {"'=1+1, é.npy", "<script>$x^$[b].npy"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/png') == 4


def test_descent_lifts_a_schedule_past_the_best_constant(smoothing):
    solver, example = Admm(smoothing), make_examples(1, coils=1)
    policy = Policy.untrained(solver, Rules(max_steps=4, further_actions=True), width=4, stops=False)
    controllers = [policy, Descended(solver, example, policy, 0), Descended(solver, example, policy)]
    controllers.append(ConstantTuner(solver, 4, CPU).tune([example], tolerance=0))
    start, unmoved, best, constant = (example.psnr(solve(solver, example.problem, c).image) for c in controllers)
    assert start - 1e-4 <= unmoved < constant < best
