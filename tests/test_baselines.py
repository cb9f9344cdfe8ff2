"""What each baseline chooses and reaches, and the cache of its tuning."""

import numpy as np
import pytest
import torch
from helpers import SmoothingDenoiser, make_examples

import tfpnp
from tfpnp import batches
from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.modality import make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import Noise
from tfpnp.evaluation import baselines, comparison
from tfpnp.evaluation.baselines import BASELINES, Baselines
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.descent import Descended
from tfpnp.evaluation.fitting import fit_schedule
from tfpnp.evaluation.scoring import Method, always, score_cases
from tfpnp.evaluation.search import climb, find_peak, summit
from tfpnp.evaluation.settings import Evaluation
from tfpnp.evaluation.tuner import Tuner
from tfpnp.solvers import Parameter
from tfpnp.solvers.admm import Admm
from tfpnp.solvers.shared import IterateSolver
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules

CPU = torch.device("cpu")
HELPER = {"share": 1.0}


class ShortAdmm(Admm):
    iterations = 4


class Smooths(IterateSolver):
    """It has no eta, an option, and a dependence on something outside itself."""

    parameters = (Parameter("weight", 0.003, 3.0, default=0.01),)
    iterations = 2
    shifts = 1.0

    def step(self, problem, state, parameters):
        fitted = problem.data_step(state.image, torch.ones_like(problem.scale), start=state.image, steps=2)
        return state.moved(self.denoise(problem, fitted, parameters.weight * self.shifts * HELPER["share"]), fitted)


class ThroughNumpy(Smooths):
    def denoise(self, problem, image, noise):
        return torch.from_numpy(super().denoise(problem, image, noise).numpy())


class Stronger(SmoothingDenoiser):
    """Its best strength depends on the case, and lies within the range of eta."""

    def __call__(self, image, noise):
        return super().__call__(image, Noise(10 * noise.std))


class NoGradient(SmoothingDenoiser):
    differentiable = False


@pytest.fixture(scope="module")
def validation(image_folder):
    settings = DataSettings(val_path=str(image_folder), size=16, noise=[0.03, 0.3])
    return evaluation_sets(settings, modality="inpaint")[1]


@pytest.fixture(scope="module")
def built(validation):
    return Baselines(ShortAdmm(Stronger()), validation, Evaluation(validation_cases=4), CPU)


def scores(built, name):
    return score_cases(BASELINES[name](built), built.validation, CPU)


def psnr(built, method):
    method = BASELINES[method](built) if isinstance(method, str) else method
    method = method if isinstance(method, Method) else Method("", built.solver, always(method))
    return np.array([score.psnr for score in score_cases(method, built.validation, CPU)])


def test_the_search_follows_a_ridge_and_ends_between_its_points():
    tried = {}

    def score(points):
        assert not tried.keys() & points
        tried.update({(a, b): -((a - 12.75) ** 2) - 3 * (a + b - 15) ** 2 for a, b in points})
        return [tried[point] for point in points]

    assert climb((6, 8), score) == (13, 2)
    assert summit((13, 2), tried) == (12.75, 2.25)


def test_a_sharp_and_lopsided_peak_is_found_between_the_lattices_points():
    def height(point):
        across = point[0] - 4.75
        return min(2 * across, -12 * across) - 0.05 * (point[1] - 9) ** 2

    assert max(map(height, find_peak((7, 8), lambda points: list(map(height, points))))) > -0.05


def test_the_tuned_stop_is_the_earliest_near_the_best(built):
    examples, solver = batches.join([case.example for case in built.validation[:2]]), built.solver
    schedule = Tuner(solver, batches.split(examples, 2), CPU).constant(12)
    curve, constant = [], Schedule(12, **{name: values[0] for name, values in schedule.values.items()})
    solve(solver, examples.problem, constant, watch=lambda image: curve.append(examples.psnr(image).mean().item()))
    assert curve[schedule.max_iterations] >= max(curve) - 0.05 > max(curve[: schedule.max_iterations])


def test_the_baselines_that_are_not_tuned_have_their_published_values(built):
    example = built.validation[0].example
    noise = example.problem.noise_std.item()
    assert scores(built, "zero_filled")[0].psnr == pytest.approx(example.psnr(example.problem.zero_filled).item())
    assert psnr(built, "untuned_constant")[0] == pytest.approx(
        psnr(built, Schedule(4, mu=3 * noise**0.75, eta=0.16 * noise**0.3))[0], abs=1e-3
    )
    decay = scores(built, "decaying_schedule")[0].parameters["eta"][:, 0]
    assert decay == pytest.approx([0.32 * noise**0.3, 0.16 * noise**0.3])
    dpir, eta = scores(built, "dpir")[0].parameters, np.geomspace(49 / 255, noise, 8)
    assert dpir["eta"][:, 0] == pytest.approx(eta, rel=1e-4)
    assert dpir["mu"][:, 0] == pytest.approx(0.23 * max(noise, 0.01) ** 2 / eta**2, rel=1e-4)
    assert (built.dpir().solver.name, built.dpir().solver.denoiser) == ("hqs", built.solver.denoiser)


def test_the_tuned_constant_beats_the_constants_around_it(built):
    tuned = built.tuned_constant().controller(None)
    mu, eta = tuned.values["mu"][0], tuned.values["eta"][0]
    others = [Schedule(4, mu=mu * a, eta=min(eta * b, 0.5)) for a, b in ((4, 1), (0.25, 1), (1, 2), (1, 0.5))]
    assert psnr(built, tuned).mean() + 0.05 >= max(psnr(built, other).mean() for other in others)


def test_tuned_defaults_are_one_multiple_of_each_cases_defaults_and_beat_them(built):
    mu = built.solver.parameters[0]
    factors = [score.parameters["mu"][0, 0] / score.defaults[mu] for score in scores(built, "tuned_defaults")]
    assert factors == pytest.approx([factors[0]] * 4, rel=1e-4)
    assert f"mu × {factors[0]:.2f}" in built.tuned_defaults().description
    assert psnr(built, "tuned_defaults").mean() > psnr(built, "untuned_constant").mean() + 0.05


@pytest.mark.parametrize(("gains", "moves"), [([0.3, 0.2, 0.3, 0.2], True), ([2, -0.5, -0.5, 0], False)])
def test_the_defaults_stay_unless_a_gain_exceeds_its_standard_error(gains, moves, built, monkeypatch, tmp_path):
    tuner = Tuner(built.solver, [case.example for case in built.validation], CPU)
    monkeypatch.setenv("TFPNP_CACHE", str(tmp_path))
    start = tuner.lattice.start
    monkeypatch.setattr(tuner, "_run", lambda trials, *_: {(p, i): [gains[i] * (p != start)] for p, i in trials})
    assert bool(tuner.defaults(1).shift.any()) == moves


def test_freer_baselines_reach_more(built):
    constant, per_setting, oracle = (psnr(built, name) for name in ("tuned_constant", "tuned_per_setting", "oracle"))
    assert constant.mean() < per_setting.mean() <= oracle.mean()
    assert (oracle >= np.maximum(constant, per_setting) - 0.01).all()
    assert all(BASELINES[name](built).sees_truth for name in ("greedy", "oracle", "best_schedule"))


def test_greedy_gains_at_every_step_and_its_first_is_as_good_as_any(built):
    (greedy,) = score_cases(built.greedy(), built.validation[:1], CPU)
    assert (np.diff(greedy.curve) > 0).all()
    assert greedy.curve[1] >= max(psnr(built, Schedule(1, mu=0.1, eta=eta))[0] for eta in (0.01, 0.04, 0.16)) - 0.02


def test_descent_lifts_a_schedule_past_the_best_constant(smoothing):
    solver, example = Admm(smoothing), make_examples(1, coils=1)
    policy = Policy.untrained(solver, Rules(max_steps=4, further_actions=True), width=4, stops=False)
    controllers = [policy, Descended(solver, example, policy, 0), Descended(solver, example, policy, 20)]
    controllers.append(Tuner(solver, [example], CPU).constant(4, tolerance=0))
    start, unmoved, best, constant = (example.psnr(solve(solver, example.problem, c).image) for c in controllers)
    assert start - 1e-4 <= unmoved < constant < best


def test_a_fitted_schedule_beats_the_defaults_and_serves_as_a_policy(built, validation):
    fitted = fit_schedule(built.solver, validation, 4, steps=12)
    assert fitted.offsets.shape == (4, 18)
    assert fitted.seen == validation.fingerprints
    assert psnr(built, fitted).mean() > psnr(built, "untuned_constant").mean() + 0.1
    problem = make_examples(1, coils=1).problem
    result = tfpnp.reconstruct(problem.measurements[0, 0], noise_std=0.01, solver=built.solver, policy=fitted)
    assert result.iterations == 4
    assert len(set(result.parameters["relaxation"].flatten().tolist())) == 4


def test_a_fit_that_fails_gives_way_to_the_defaults(built, validation, monkeypatch):
    def harmful(*arguments, **options):
        fitted = fit_schedule(*arguments, **options)
        fitted.offsets += 3
        return fitted

    monkeypatch.setattr(baselines, "fit_schedule", harmful)
    method = Baselines(built.solver, validation, Evaluation(validation_cases=2, fit_steps=1), CPU).fitted_schedule()
    assert psnr(built, method) == pytest.approx(psnr(built, "untuned_constant"), abs=1e-3)


@pytest.mark.parametrize(
    ("modality", "solver", "left_out"),
    [
        ("deblur", Smooths(SmoothingDenoiser()), {"decaying_schedule": "no eta"}),
        ("inpaint", ShortAdmm(NoGradient()), {"fitted_schedule": "the denoiser has no gradient"}),
        ("super_resolve", ThroughNumpy(SmoothingDenoiser()), {"decaying_schedule": "", "fitted_schedule": "numpy"}),
    ],
)
def test_each_default_baseline_runs_or_is_left_out_with_the_reason(modality, solver, left_out, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "write_report", lambda *_: None)
    settings = Evaluation(modality, solver, cases=1, validation_cases=1, data=DataSettings(size=16))
    (results,) = evaluate(settings, tmp_path)
    assert set(results.scores) == set(settings.baselines) - {"classical", *left_out}
    for name, reason in left_out.items():
        assert any(note.startswith(f"{name} is left out") and reason in note for note in results.notes)


def test_a_modality_names_its_classical_baselines(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "write_report", lambda *_: None)
    modality = make_modality("deblur", DataSettings(size=16))
    modality.baselines = {"start": "zero_filled", "tikhonov": "cg_sense:tuned_defaults"}

    def run(*names):
        settings = Evaluation(modality, denoiser="wavelet", baselines=list(names), cases=1, validation_cases=1)
        return {name: scores[0].psnr for name, scores in evaluate(settings, tmp_path)[0].scores.items()}

    plain = run("zero_filled", "cg_sense:tuned_defaults")
    assert run("zero_filled", "classical") == dict(zip(modality.baselines, plain.values(), strict=True))
    assert list(run("zero_filled", "tikhonov")) == ["zero_filled", "tikhonov"]
    with pytest.raises(ValueError, match=r"unknown baseline 'wiener'.*tikhonov"):
        run("wiener")


class TestTheCache:
    @pytest.fixture(autouse=True)
    def empty(self, tmp_path, monkeypatch):
        monkeypatch.setenv("TFPNP_CACHE", str(tmp_path / "cache"))

    @staticmethod
    def weight(solver, seed=0):
        return Tuner(solver, [make_examples(1, (16, 16), 1, 0.1, seed=seed)], CPU).constant(2).values["weight"][0]

    def test_spares_the_search_for_the_same_data_and_denoiser_only(self, smoothing, monkeypatch):
        first = self.weight(Smooths(smoothing))
        monkeypatch.setattr(Tuner, "_search", None)
        assert self.weight(Smooths(SmoothingDenoiser())) == first
        for denoiser, seed in ((smoothing, 1), (NoGradient(), 0)):
            with pytest.raises(TypeError):
                self.weight(Smooths(denoiser), seed)

    @pytest.mark.parametrize("edit", ["helper", "class", "option"])
    def test_is_not_stale_after_an_edit(self, edit, smoothing, monkeypatch):
        solver = Smooths(smoothing)
        before = self.weight(solver)
        if edit == "helper":
            monkeypatch.setitem(HELPER, "share", 0.2)
        else:
            monkeypatch.setattr(Smooths if edit == "class" else solver, "shifts", 0.2)
        assert self.weight(solver) == pytest.approx(5 * before, rel=0.3)

    def test_holds_a_fitted_schedule_until_an_edit(self, smoothing, validation, monkeypatch):
        def offsets():
            own = Baselines(Smooths(smoothing), validation, Evaluation(validation_cases=2, fit_steps=3), CPU)
            return own.fitted_schedule().controller(None).offsets

        first = offsets()
        monkeypatch.setattr(baselines, "fit_schedule", None)
        assert torch.equal(offsets(), first)
        monkeypatch.setitem(HELPER, "share", 3)
        with pytest.raises(TypeError):
            offsets()

    def test_may_be_damaged_or_unwritable(self, smoothing, tmp_path, monkeypatch, caplog):
        first = self.weight(Smooths(smoothing))
        (entry,) = tmp_path.glob("cache/tuning/*")
        for content in (entry.read_bytes()[:20], b"[]", b'{"found": 1}', b"\xff"):
            entry.write_bytes(content)
            assert self.weight(Smooths(smoothing)) == first
        monkeypatch.setenv("TFPNP_CACHE", str(entry))  # Not even root can make a folder in a file.
        assert self.weight(Smooths(smoothing)) == first
        assert "not cached" in caplog.text
