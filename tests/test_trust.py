"""The predicted PSNR, the warnings and the error map, for any operator."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_examples, relative_error
from PIL import Image
from scipy.stats import spearmanr
from torch.fft import fft2, fftfreq, ifft2

import tfpnp
from tfpnp import batches
from tfpnp.denoisers import TotalVariation
from tfpnp.physics import Blur, Holes
from tfpnp.physics.blur import gaussian_kernel
from tfpnp.trust.assessment import assess
from tfpnp.trust.misfit import MisfitWarning
from tfpnp.tuning.controllers import Schedule

SIDE = 64
PICTURE = Image.open(tfpnp.ASSETS / "images/test/abdomen_axial.png").convert("L").resize((SIDE, SIDE))
IMAGE = torch.tensor(np.array(PICTURE) / np.max(PICTURE)).float()[None, None]
CHANCE = torch.rand(IMAGE.shape, generator=torch.Generator().manual_seed(0))
SAMPLED = (CHANCE < 0.3) | (torch.hypot(fftfreq(SIDE)[:, None], fftfreq(SIDE)) < 0.08)
FOURIER = (lambda x: SAMPLED * fft2(x, norm="ortho"), lambda y: ifft2(SAMPLED * y, norm="ortho"))
BLUR = Blur.of(gaussian_kernel(1.5), (SIDE, SIDE))
HOLES = Holes((CHANCE < 0.4).float())
OPERATORS = {"fourier": FOURIER, "blur": (BLUR.forward, BLUR.adjoint), "holes": (HOLES.forward, HOLES.adjoint)}
QUICK = {"denoiser": TotalVariation(steps=5), "policy": Schedule(8)}


def measure(operator, noise_std):
    clean = operator[0](IMAGE)
    return clean + noise_std * torch.randn_like(clean) * (2**0.5 if clean.is_complex() else 1)


def true_psnr(result):
    return float(-10 * (result.image.abs() - IMAGE).square().mean().log10())


@pytest.mark.parametrize("name", OPERATORS)
def test_the_predicted_psnr_is_near_the_true_one(name):
    result = tfpnp.solve(measure(OPERATORS[name], 0.02), OPERATORS[name], 0.02)
    assert result.predicted_psnr == pytest.approx(true_psnr(result), abs=3)
    assert result.error_map is None


def test_the_prediction_follows_the_solver_and_the_noise():
    quiet, noisy = (tfpnp.solve(measure(FOURIER, level), FOURIER, level) for level in (0.01, 0.08))
    plain = tfpnp.solve(measure(FOURIER, 0.01), FOURIER, 0.01, solver="zero_filled")
    assert quiet.predicted_psnr > max(noisy.predicted_psnr, plain.predicted_psnr) + 2
    assert plain.predicted_psnr == pytest.approx(true_psnr(plain), abs=3)


def test_a_wrong_noise_level_hardly_moves_the_prediction():
    examples = make_examples(1, (48, 40), coils=6, noise=0.02)
    problem = examples.problem
    right = assess(problem, examples.exact).squared_error.mean()
    for factor in (0.03, 30):
        wrong = assess(replace(problem, noise_std=factor * problem.noise_std), examples.exact).squared_error.mean()
        assert 0.8 < wrong / right < 1.7


def test_samples_are_assessed_each_on_its_own(device):
    problem = batches.to_device(make_examples(3).problem, device)
    together = assess(problem, problem.zero_filled)
    alone = batches.join([assess(one, one.zero_filled) for one in batches.split(problem, 3)])
    assert relative_error(together.squared_error, alone.squared_error) < 1e-3
    assert relative_error(together.misfit, alone.misfit) < 1e-3


def test_empty_measurements_have_no_error():
    result = tfpnp.solve(torch.zeros_like(IMAGE), HOLES, 0.0, uncertainty=True, **QUICK)
    assert np.isfinite(result.predicted_psnr)
    assert result.error_map.max() < 1e-6


@pytest.mark.parametrize("name", ["fourier", "blur"])
def test_a_spike_is_named_with_its_sample(name):
    measurements = measure(OPERATORS[name], 0.01).repeat(2, 1, 1, 1)
    row, column = SAMPLED[0, 0, 20:, 20:].nonzero()[0] + 20
    measurements[1, 0, row, column] += measurements.abs().max() / 2
    with pytest.warns(MisfitWarning, match="sample 1: .* a spike") as caught:
        tfpnp.solve(measurements, OPERATORS[name], 0.01, **QUICK)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_spike_that_the_image_fits_exactly_is_named_too():
    measurements = measure(FOURIER, 0.01)
    row, column = SAMPLED[0, 0, 20:, 20:].nonzero()[0] + 20
    measurements[0, 0, row, column] += measurements.abs().max() / 2
    with pytest.warns(MisfitWarning, match="a spike"):
        tfpnp.solve(measurements, FOURIER, 0.01, solver="zero_filled")


def test_the_mean_of_a_bright_image_is_no_spike():
    loose = Schedule(1, mu=3.0, eta=0.3)
    result = tfpnp.solve(FOURIER[0](IMAGE + 3), FOURIER, 0.01, denoiser="soft_threshold", policy=loose)
    assert result.image.real.mean() < 0.97 * (IMAGE + 3).mean()


def test_the_error_map_finds_the_error_better_than_edges_do():
    result = tfpnp.solve(measure(FOURIER, 0.01).numpy(), FOURIER, 0.01, uncertainty=True)
    magnitude = np.abs(result.image[0, 0])
    error, edges = np.abs(magnitude - IMAGE[0, 0].numpy()), np.hypot(*np.gradient(magnitude))
    assert result.error_map.shape == result.image.shape
    assert spearmanr(result.error_map.ravel(), error.ravel())[0] > spearmanr(edges.ravel(), error.ravel())[0]
    from_the_map = 10 * np.log10(magnitude.max() ** 2 / np.mean(result.error_map**2))
    assert from_the_map == pytest.approx(result.predicted_psnr, abs=0.01)


def test_solve_survives_a_default_of_double_precision():
    def smooth(image):
        return torch.nn.functional.conv2d(image, torch.ones(1, 1, 3, 3) / 9, padding=1)

    measurements = smooth(IMAGE[..., :24, :24])
    expected = tfpnp.solve(measurements, (smooth, smooth), 0.01)
    torch.set_default_dtype(torch.float64)
    try:
        result = tfpnp.solve(measurements.double(), (smooth, smooth), 0.01)
        assert torch.get_default_dtype() == result.image.dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert relative_error(result.image, expected.image) < 0.01
