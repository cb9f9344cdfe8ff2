"""Metrics, tables and the files that an evaluation writes."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from helpers import make_examples, phantom
from scipy import stats
from skimage.metrics import normalized_root_mse, peak_signal_noise_ratio, structural_similarity

from tfpnp.evaluation import figures, summary
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.gains import notable_cases
from tfpnp.evaluation.metrics import mean_with_interval, object_mask, ssim
from tfpnp.evaluation.results import Results, Slice
from tfpnp.evaluation.scoring import Errors, Method, Score
from tfpnp.evaluation.settings import Evaluation
from tfpnp.evaluation.tables import Table
from tfpnp.solvers.admm import Admm
from tfpnp.tuning.controllers import Schedule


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


def test_the_object_includes_what_it_encloses_and_leaves_out_noisy_air(rng):
    radius = np.hypot(*np.mgrid[-32:32, -32:32])
    ring = (abs(radius - 18) < 3) + np.abs(rng.normal(0, 0.03, radius.shape))
    inside = object_mask(ring)
    assert inside[radius < 21].all()
    assert not inside[radius > 27].any()


@pytest.fixture
def known(smoothing):
    """Four cases. Each method has a start of 20 dB, these PSNRs after each step, and its own offsets by case."""
    solver = Admm(smoothing)
    results = Results(slices=[Slice(i, f"c{i}", "", f"s{i}", {"kind": "ab"[i % 2], "noise": i / 8}) for i in range(4)])
    for name, curve, offsets, fields in (
        ("quick", [25, 28, 28.5, 28.5], [0] * 4, {}),
        ("slow", [22, 24, 27, 30], [0] * 4, {}),
        ("peeks", [40], [0] * 4, {"sees_truth": True}),
        ("other denoiser", [35], [0] * 4, {"setup": 1}),
        ("a", [26, 30], [3, -2, 1, 2], {"configuration": "wide"}),
        ("b", [26, 32], [0] * 4, {"configuration": "wide"}),
    ):
        results.methods.append(Method(name, solver, None, **fields))
        steps, defaults = len(curve), dict.fromkeys(solver.parameters, 0.1)
        chosen = {"eta": np.full((steps, 1), 0.2), "momentum": np.full((steps, 1), 0.5)}
        curves = [np.array([20, *curve]) + offset for offset in offsets]
        results.scores[name] = [
            Score(name, c[-1], 0.9, Errors(1, 2, 1, 1), steps, steps, 0, False, c, 1, 1, chosen, defaults, None)
            for c in curves
        ]
    return results


def test_the_headline_is_against_the_strongest_blind_baseline_at_its_best_and_at_equal_calls(known):
    first = summary.main_tables(known)[0]
    best, equal = (list(row.values()) for row in first.rows[:2])
    assert best == ["a", "slow at its best", "+1.00 ± 3.44", "+1.50", "75 %", "-2.00", "2.0 / 4.0"]
    assert equal == ["a", "quick at equal calls", "+3.00 ± 3.44", "+3.50", "75 %", "+0.00", "2.0 / 2.0"]


def test_seeds_conditions_and_worst_cases(known):
    (seeds,) = summary.seeds(known).rows
    assert list(seeds.values()) == ["wide", "2", "31.50 ± 0.71", "2.0 ± 0.0", "+1.50 ± 0.71", "+3.50 ± 0.71"]
    gains = {row["condition"]: row["gain"] for row in summary.by_condition(known).rows}
    assert (gains["kind a"], gains["kind b"], gains["noise 0 to 0.125"]) == ("+2.00", "+0.00", "+0.50")
    assert [row["case"] for row in summary.worst_cases(known).rows] == ["c1", "c2", "c3"]
    assert notable_cases(known) == {1: "worst", 2: "second worst", 3: "typical"}


def test_schedules_are_drawn_with_the_defaults_on_the_parameters_own_scales(known):
    axes = figures.schedule_figure({"a": known.scores["a"]}).axes
    assert {axis.get_title(): axis.get_yscale() for axis in axes} == {"eta": "log", "momentum": "linear"}
    assert [line.get_ydata()[0] for line in axes[0].lines] == [0.1] + [0.2] * 4


def test_names_stay_text_in_markdown_and_latex():
    table = Table("50%", [{"name": r"[a|b] _c_ x_y $\z<i>", "gain": "-1.0 ± 2"}])
    assert table.markdown().splitlines()[-1] == r"| \[a\|b\] \_c\_ x_y \$\\z\<i\> | -1.0 ± 2 |"
    escaped = r"{[}a\textbar{}b{]} \_c\_ x\_y \$\textbackslash{}z\textless{}i\textgreater{} & $-$1.0 $\pm$ 2 \\"
    assert {escaped, r"\caption{50\%}"} <= set(table.latex().splitlines())


def test_an_evaluation_writes_what_a_paper_needs_and_keeps_names_as_text(small_data, smoothing, tmp_path):
    (tmp_path / "test").mkdir()
    for seed, name in enumerate(["=1+1, é.npy", "<script>$x^$[b].npy"]):
        np.save(tmp_path / "test" / name, phantom((32, 32), 50 + seed))
    data = replace(small_data, path=str(tmp_path / "test"), val_path=small_data.path, coils=[1])
    options = {"denoiser": smoothing, "policy": Schedule(2), "baselines": ["zero_filled"], "save_arrays": True}
    (results,) = evaluate(Evaluation(cases=2, data=data, **options), tmp_path)

    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["case"].split(" #")[0] for row in rows} == {"'=1+1, é.npy", "<script>$x^$[b].npy"}
    truth, image = (np.load(min((tmp_path / "arrays" / name).iterdir())) for name in ("truth", "learned"))
    inside = object_mask(truth)
    expected = {
        "psnr": peak_signal_noise_ratio(truth, image, data_range=1),
        "object_psnr": peak_signal_noise_ratio(truth[inside], image[inside], data_range=1),
        "nmse": normalized_root_mse(truth, image) ** 2,
    }
    assert {name: float(rows[2][name]) for name in expected} == pytest.approx(expected, rel=1e-4)

    worst = results.pictures[0]
    gains = [float(after["psnr"]) - float(before["psnr"]) for before, after in zip(rows[:2], rows[2:], strict=True)]
    assert worst.scores[1].psnr - worst.scores[0].psnr == pytest.approx(min(gains), abs=1e-3)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/png') == len(list(tmp_path.glob("figures/*.pdf"))) == 4
    for name in ("report.html", "tables.md", "tables.tex"):
        assert f"{abs(np.mean(gains)):.2f} " in (tmp_path / name).read_text(encoding="utf-8")
