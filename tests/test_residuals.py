"""What a policy learns of the noise level from the residual."""

from dataclasses import replace

import pytest
import torch
from helpers import make_examples

from tfpnp.tuning.residuals import describe_gradient, describe_residual
from tfpnp.tuning.spectrum import Spectrum


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("told", [0.1, 1, 10])
def test_the_true_images_residual_shows_how_wrong_the_level_told_is(coils, told):
    examples = make_examples(1, (64, 64), coils=coils, noise=0.02)
    problem = replace(examples.problem, noise_std=told * examples.problem.noise_std)
    features = 10 ** describe_residual(problem, examples.exact, Spectrum.of(problem).subband_mean)[0]
    finest_subbands, (mean, geometric, redundancy) = features[10:13], features[26:]
    magnitude = 2**0.5 / told
    assert [*finest_subbands.tolist(), mean.item()] == pytest.approx([magnitude] * 4, rel=0.15)
    assert geometric.item() == pytest.approx(0.749 * magnitude, rel=0.05)  # exp(−γ / 2), for Rayleigh's law.
    assert redundancy.item() == pytest.approx(coils / 2.5, rel=0.01)


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("noise", [0.002, 0.1])
def test_the_gradient_shows_what_the_residual_does(coils, noise):
    examples = make_examples(2, (48, 40), coils=coils, noise=noise)
    arguments = examples.problem, 0.99 * examples.exact, Spectrum.of(examples.problem).subband_mean
    without_the_geometric_mean = describe_residual(*arguments)[:, [*range(27), 28]]
    torch.testing.assert_close(describe_gradient(*arguments), without_the_geometric_mean, atol=0.01, rtol=0)


@pytest.mark.parametrize("describe", [describe_residual, describe_gradient])
def test_an_empty_problem_has_finite_features(describe):
    problem = make_examples(1, gain=0.0).problem
    assert describe(problem, problem.zero_filled, torch.zeros(1, 13)).isfinite().all()
