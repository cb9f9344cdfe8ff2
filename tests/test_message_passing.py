"""The AMP family against state evolution, exact traces and observed errors."""

import numpy as np
import pytest
import torch
from helpers import DenseOperator, make_examples, matrix_of, phantom, random_complex
from scipy import optimize

from tfpnp import batches
from tfpnp.denoisers import Noise, PixelThreshold, TotalVariation
from tfpnp.denoisers.thresholding import soft_threshold
from tfpnp.diagnostics import diagnose_run
from tfpnp.errors import InputError
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.density import estimate_probabilities
from tfpnp.physics.problem import Problem
from tfpnp.solvers import dgec, make_solver
from tfpnp.solvers.divergence import Probing, denoiser_divergences
from tfpnp.solvers.sure import sure_thresholds
from tfpnp.solvers.vdamp import PVdamp
from tfpnp.transforms.probes import random_normal, random_signs
from tfpnp.transforms.subbands import Subbands
from tfpnp.transforms.wavelets import HAAR, Wavelet
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.progress import advance, begin

PIXELS, ROWS, DENSITY, NOISE, STRENGTH = 1600, 800, 0.1, 0.02, 1.5


def sparse_signal(*shape):
    return random_complex(*shape) * (torch.rand(*shape) < DENSITY)


def threshold_channel(variance):
    """The error and the divergence of soft thresholding the sparse prior in Gaussian noise, by sampling."""
    signal = sparse_signal(300_000).numpy()
    noisy = signal + variance**0.5 * random_complex(len(signal)).numpy()
    ratio = STRENGTH * (variance / 2) ** 0.5 / np.abs(noisy)
    return np.mean(np.abs(noisy * np.maximum(1 - ratio, 0) - signal) ** 2), np.mean((ratio < 1) * (1 - ratio / 2))


def observed_errors(name, matrix, **values):
    """The mean squared error after each of 6 iterations, over four signals."""
    operator, signal = DenseOperator(matrix.expand(4, -1, -1)), sparse_signal(4, 1, 1, PIXELS)
    signal *= (DENSITY / signal.abs().square().mean(3, keepdim=True)).sqrt()
    measurements = operator.forward(signal) + NOISE * 2**0.5 * random_complex(4, 1, 1, ROWS)
    problem, errors = Problem.normalised(operator, measurements, NOISE), []

    def watch(image):
        errors.append((image * problem.scale - signal).abs().square().mean().item())

    solve(make_solver(name, PixelThreshold(STRENGTH)), problem, Schedule(6, **values), watch=watch)
    return errors[1:]


def test_amp_follows_state_evolution():
    gain = 1 + (PIXELS / ROWS) ** 0.5  # The norm of a matrix with unit columns.
    error, expected = DENSITY, []
    for _ in range(6):
        error, _ = threshold_channel(2 * (gain * NOISE) ** 2 + error * PIXELS / ROWS)
        expected.append(error)
    found = observed_errors("damp", random_complex(ROWS, PIXELS) / ROWS**0.5 / gain, gain=gain, eta=1)
    assert expected[-1] < 0.2 * expected[0]
    assert found == pytest.approx(expected, rel=0.15)


def test_vamp_follows_state_evolution(monkeypatch):
    """With orthonormal rows, the linear stage's output error has a closed form."""
    monkeypatch.setattr(dgec.DdVamp, "starts_at_zero", True)
    share, noise = ROWS / PIXELS, 2 * NOISE**2
    found = observed_errors("dd_vamp", torch.linalg.qr(random_complex(PIXELS, ROWS)).Q.mH, damping=1)
    prior, expected = DENSITY, []
    for _ in range(6):
        told = prior * (1 - share) / share + noise / share
        error, slope = threshold_channel(told)
        expected.append(error)
        prior = (error - slope**2 * told) / (1 - slope) ** 2
    assert found == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("probing", Probing)
def test_divergences_average_to_the_exact_traces(probing, smoothing):
    wavelet, problem = Wavelet("haar", 2), batches.join([make_examples(1, (8, 8)).problem] * 300)
    basis, std = Subbands(wavelet, (8, 8)), torch.linspace(0.1, 0.3, 7).view(1, 7, 1, 1)
    exact = matrix_of(lambda c: basis.analyse(smoothing(basis.synthesise(c), Noise(std, wavelet))), (1, 1, 64))
    support = torch.ones(300, 1, 1, 64)
    traces = basis.mean(exact.diagonal().real.view(1, 1, 1, 64), support[:1])
    noise, image = Noise(std.expand(300, -1, 1, 1), wavelet), problem.backprojection
    options = {"support": support, "count": torch.arange(300), "probing": probing}
    found = denoiser_divergences(smoothing, problem, image, smoothing(image, noise), noise, **options)
    assert found.mean(0).flatten().tolist() == pytest.approx(traces.flatten().tolist(), abs=0.02)


def test_em_brings_the_predicted_deviations_near_the_true_ones():
    examples = make_examples(1, (64, 64), coils=4, noise=0.02, acceleration=4)
    run = diagnose_run(make_solver("dgec_em", TotalVariation(steps=8)), examples.problem, examples.exact, Schedule(8))
    assert np.median(np.abs(run.predicted[-1] / run.true[-1] - 1)) < 0.25


def test_p_vdamp_predicts_the_variance_of_each_coefficient(rng, smoothing):
    class Recording(PVdamp):
        wavelet = HAAR

        def shrink(self, problem, state, basis, noisy, variance, eta):
            self.seen = noisy * problem.scale, variance * problem.scale**2
            return super().shrink(problem, state, basis, noisy, variance, eta)

    radius = torch.hypot(*torch.meshgrid(*[torch.linspace(-1, 1, 64)] * 2, indexing="ij"))
    probabilities, count = (1.3 - 3 * radius).clamp(0.3, 1), 60
    maps = coil_maps((64, 64), 4, rng).expand(count, 1, -1, -1, -1)
    operator = CartesianOperator((torch.rand(count, 1, 64, 64) < probabilities).float(), maps)
    truth = (phantom((64, 64)) * torch.linspace(0, 1, 64)).cfloat().expand(count, 1, -1, -1)
    problem, solver = (
        Problem.normalised(operator, operator.forward(truth), 0),
        Recording(smoothing, probabilities=probabilities),
    )
    advance(solver, begin(solver, problem), {}, 1)
    basis = Subbands(HAAR, (64, 64))
    observed, predicted = (solver.seen[0] - basis.analyse(truth)).abs().square().mean(0), solver.seen[1].mean(0)
    for seen, told in list(zip(basis.unpack(observed[None]), basis.unpack(predicted[None]), strict=True))[7:]:
        assert told.mean().item() == pytest.approx(seen.mean().item(), rel=0.1)
        assert np.corrcoef(told.flatten(), seen.flatten())[0, 1] > 0.6


def test_sure_finds_the_threshold_with_the_least_true_error():
    basis, signal = Subbands(Wavelet(levels=0), (1, 20000)), sparse_signal(1, 1, 1, 20000)
    noisy = signal + 0.2 * random_complex(*signal.shape)
    best = optimize.minimize_scalar(lambda t: (soft_threshold(noisy, t) - signal).norm().item(), bounds=(0, 1)).x
    assert sure_thresholds(basis, noisy, torch.full(signal.shape, 0.04)).item() == pytest.approx(best, rel=0.1)


def test_probabilities_are_estimated_from_the_mask():
    radius = torch.hypot(*torch.meshgrid(*[torch.linspace(-1, 1, 128)] * 2, indexing="ij"))
    probabilities = torch.where(radius < 0.15, 1, 0.6 - 0.3 * radius)
    found = estimate_probabilities((torch.rand(1, 1, 128, 128) < probabilities).float())[0, 0]
    assert (found[radius < 0.1] == 1).all()
    assert (found / probabilities - 1).abs().median() < 0.12


def test_vdamp_refuses_an_operator_that_is_not_cartesian(smoothing):
    problem = Problem.normalised(DenseOperator(random_complex(1, 4, 8) / 9), random_complex(1, 1, 1, 4), 0.1)
    with pytest.raises(InputError, match="needs Cartesian MRI"):
        solve(make_solver("vdamp", smoothing), problem, Schedule(1))


def test_probes_are_white_and_differ_between_counters():
    signs, normal = random_signs((20000,), torch.arange(6)), random_normal((20000,), torch.arange(2))
    rows = torch.cat([signs.real * 2**0.5, signs.imag * 2**0.5, signs.real.roll(1, 1) * 2**0.5, torch.ones(1, 20000)])
    assert (rows @ rows.T / 20000 - torch.eye(len(rows))).abs().max() < 0.03
    assert [normal.mean(), normal.std(), (normal**4).mean()] == pytest.approx([0, 1, 3], abs=0.1)
