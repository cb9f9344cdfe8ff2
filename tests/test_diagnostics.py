import numpy as np
import pytest
import torch
from helpers import make_examples, random_complex

from tfpnp.denoisers import Denoiser
from tfpnp.diagnostics import diagnose_denoiser, diagnose_run
from tfpnp.diagnostics.figures import residual_figure
from tfpnp.evaluation import report
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.settings import Evaluation, Sweep
from tfpnp.solvers import make_solver
from tfpnp.solvers.dgec import Dgec
from tfpnp.solvers.pds import Pds
from tfpnp.tuning.controllers import Schedule


class Function(Denoiser):
    def __init__(self, function):
        self.function = function

    def __call__(self, image, noise):
        return self.function(image)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: 0.4 * x, {"homogeneity_error": 0, "asymmetry": 0, "spectral_radius": 0.4, "demicontractivity": 0}),
        (lambda x: -2 * x, {"spectral_radius": 2, "demicontractivity": 1 / 3}),
        (lambda x: 0.5j * x, {"asymmetry": 4, "spectral_radius": 0.5}),
        (lambda x: 0.01 * x * x.abs(), {"homogeneity_error": 1, "asymmetry": 0}),
    ],
)
def test_denoiser_diagnostics_on_maps_with_known_properties(function, expected):
    diagnosis = diagnose_denoiser(Function(function), random_complex(16, 16), 0.1)
    assert {name: getattr(diagnosis, name) for name in expected} == pytest.approx(expected, abs=0.01)


def test_a_run_on_full_data_shows_the_measurement_noise_and_converges(smoothing):
    examples = make_examples(1, (64, 64), coils=1, noise=0.05, acceleration=1)
    run = diagnose_run(make_solver("pgd", smoothing), examples.problem, examples.exact, Schedule(3, step=1, eta=0.2))
    assert run.predicted == pytest.approx(np.full((3, 13), 0.2))
    assert run.true[:, 7:] == pytest.approx(np.full((3, 6), examples.problem.noise_std.item()), rel=0.1)
    assert torch.tensor(run.errors[0][12]).std().item() == pytest.approx(run.true[0, 12], rel=0.01)
    assert run.fixed_point_residual[1:].max() < 1e-5 < run.fixed_point_residual[0]
    residual_figure({"a $name^$ that is no formula": run}).draw_without_rendering()


def test_a_sweep_of_several_solvers_gives_one_report_with_diagnostics(small_data, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_publish", lambda *_: "")  # Rendering is slow, and is tested elsewhere.
    for solver in (Dgec, Pds):
        monkeypatch.setattr(solver, "iterations", 3)
    options = {"solver": "dgec", "denoiser": "wavelet", "baselines": ["pds:tuned_constant", "untuned_constant"]}
    settings = Evaluation(cases=1, validation_cases=1, diagnostics=True, data=small_data, **options)
    settings.sweep = Sweep(["points"], [2], [5, 30])
    noisy, clean = evaluate(settings, tmp_path)
    assert clean.name == "points, R = 2, SNR 30 dB"
    assert clean.mean(clean.methods[0], "psnr") > noisy.mean(noisy.methods[0], "psnr") + 2
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Quality against SNR", "spectral radius", "QQ plots", "pds:tuned_constant"))
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 5
