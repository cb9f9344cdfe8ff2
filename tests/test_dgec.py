"""D-GEC's linear stage against exact traces, and its two schemes on line masks."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import make_examples, matrix_of, phantom, relative_error

from tfpnp import batches
from tfpnp.diagnostics import diagnose_run
from tfpnp.errors import InputError
from tfpnp.mri import masks
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.solvers import guarded, make_solver
from tfpnp.solvers.divergence import Probing
from tfpnp.solvers.messages import first_probe, gram
from tfpnp.transforms.quadrature import Quadrature
from tfpnp.transforms.subbands import Subbands
from tfpnp.transforms.wavelets import Wavelet
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

GUARDED = {"scheme": "guarded", "probes": True, "flips": False, "cg_steps": 10}


@pytest.fixture
def on_lines(rng):
    """A problem with 6-fold lines and 4 coils, and its true image in the problem's units."""
    truth = phantom((64, 64)).cfloat()[None, None]
    mask = torch.from_numpy(masks.lines((64, 64), 6, rng, centre=8)).float()[None, None, :1]
    operator = CartesianOperator(mask, coil_maps((64, 64), 4, rng)[None, None])
    problem = Problem.normalised(operator, operator.forward(truth), 0.003)
    return problem, truth / problem.scale


def test_the_linear_stage_has_the_exact_solution_and_its_probes_the_exact_traces(smoothing):
    problem = make_examples(1, (16, 16), noise=0.1).problem
    solver = make_solver("dgec", smoothing).changed(scheme="guarded", cg_steps=30)
    solver.wavelet, solver.probing = Wavelet("haar", 2), Probing.separate
    basis, state = Subbands(solver.wavelet, (16, 16)), solver.start(problem)
    matrix = matrix_of(partial(gram, problem, basis), (1, 1, 256))
    weights = torch.diag(basis.spread(2 * problem.noise_std**2 / state.to_linear.variance).flatten()).cfloat()
    traces = basis.mean(torch.linalg.solve(matrix + weights, weights).diagonal().real.view(1, 1, 1, -1), state.support)
    solution = torch.linalg.solve(matrix + weights, basis.analyse(problem.backprojection).flatten())
    copies = replace(batches.join([state] * 100), count=torch.arange(100.0).view(-1, 1, 1, 1))
    stage = solver._linear_stage(batches.join([problem] * 100), copies, copies.to_linear)
    assert relative_error(stage.estimate[0].flatten(), solution) < 1e-3
    assert stage.divergence.mean(0).flatten().tolist() == pytest.approx(traces.flatten().tolist(), abs=0.015)


@pytest.mark.parametrize(("coils", "steps", "least_shift"), [(3, 25, 0.02), (1, 8, 1e-4)])
def test_quadrature_gives_what_an_exact_solve_of_its_probe_gives(coils, steps, least_shift):
    """One coil has only the eigenvalues 0 and 1, so its Krylov space ends after two steps."""
    problem = make_examples(1, (16, 16), coils=coils).problem
    basis = Subbands(Wavelet("haar", 2), (16, 16))
    support = basis.support(problem.support)
    probe, apply = first_probe(problem, support), partial(gram, problem, basis)
    shifts = torch.logspace(np.log10(least_shift), 1, 7)
    found = Quadrature.of(apply, probe, basis, support, steps).mean_diagonal(shifts.view(1, 7, 1, 1))
    matrix = matrix_of(apply, (1, 1, 256)).cdouble()
    for subband, shift in enumerate(shifts):
        response = shift * torch.linalg.solve(matrix + shift * torch.eye(256), probe.flatten().cdouble())
        expected = basis.mean((probe.conj() * response).real, support)
        assert found[0, subband].item() == pytest.approx(expected[0, subband].item(), abs=0.01)


@pytest.mark.parametrize(
    ("options", "swing", "improves"),
    [({}, torch.inf, True), (GUARDED, guarded.SWING, True), (GUARDED, torch.inf, False)],
    ids=["steady", "guarded", "without the guard"],
)
def test_both_schemes_damp_the_swings_that_line_masks_cause(options, swing, improves, on_lines, monkeypatch):
    monkeypatch.setattr(guarded, "SWING", swing)
    problem, truth = on_lines
    image = solve(make_solver("dgec").changed(**options), problem, Schedule(12, damping=1)).image
    assert (relative_error(image, truth) < 0.9 * relative_error(problem.zero_filled, truth)) == improves


def test_without_its_aliasing_terms_the_predicted_error_collapses_on_lines(on_lines):
    def coarse_ratio(**values):
        run = diagnose_run(make_solver("dgec"), *on_lines, Schedule(12, **values))
        return np.median(run.predicted[-1, :7] / run.true[-1, :7])

    assert coarse_ratio(leakage=1e-6, persistence=1e-6) < 0.4
    assert coarse_ratio() == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("name", ["admm", "dgec"])
def test_diagnostics_see_the_error_the_right_way_up_under_flips(name, smoothing):
    """This denoiser is the same any way up."""
    examples, solver = make_examples(1, (32, 32)), make_solver(name, smoothing)
    plain, flipped = (
        diagnose_run(solver.changed(flips=flips), examples.problem, examples.exact, Schedule(4))
        for flips in (False, True)
    )
    assert flipped.true == pytest.approx(plain.true, rel=1e-2)


@pytest.mark.parametrize("name", ["dgec", "dgec_published", "dgec_em", "dd_vamp"])
@pytest.mark.parametrize("probes", [False, True])
@pytest.mark.parametrize("scheme", ["steady", "guarded"])
def test_the_declared_calls_are_those_made(name, probes, scheme, smoothing):
    class Counting(type(smoothing)):
        calls = 0

        def __call__(self, image, noise):
            self.calls += 1
            return super().__call__(image, noise)

    solver = make_solver(name, Counting()).changed(probes=probes, scheme=scheme, cg_steps=1)
    assert solve(solver, make_examples(1, (16, 16)).problem, Schedule(1)).image.isfinite().all()
    assert solver.denoiser.calls == solver.denoiser_calls


def test_an_unknown_scheme_is_refused(smoothing):
    with pytest.raises(InputError, match="choose from: steady, guarded"):
        solve(make_solver("dgec", smoothing).changed(scheme="calm"), make_examples().problem, Schedule(1))


@pytest.mark.parametrize(("name", "denoiser"), [("dgec", None), ("dgec_predicted", "unet")])
def test_the_shipped_policies_beat_the_defaults_on_lines_at_one_call_an_iteration(name, denoiser, on_lines):
    problem, truth = on_lines
    solver, policy = choose_controller(name, denoiser, "shipped")
    learned = solve(solver, problem, policy)
    fixed = solve(solver, problem, Schedule(int(learned.iterations)))
    assert solver.denoiser_calls == 1
    assert relative_error(learned.image, truth) < relative_error(fixed.image, truth)
