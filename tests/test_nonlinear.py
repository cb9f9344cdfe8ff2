"""Phase retrieval and single-photon imaging: their data terms, and what `tfpnp.solve` makes of them."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from helpers import phantom, relative_error
from scipy.optimize import minimize_scalar

import tfpnp
import tfpnp.envs
from tfpnp.data.dataset import training_sets
from tfpnp.errors import InputError
from tfpnp.modalities.diffraction import with_shot_noise
from tfpnp.physics import CodedDiffraction, Domain, SinglePhoton
from tfpnp.trust.misfit import MisfitWarning
from tfpnp.tuning.controllers import Schedule

SHAPE = (31, 40)
IMAGES = torch.stack([phantom(SHAPE, seed) for seed in range(2)])[:, None]
CLASSICAL = {"solver": "zero_filled"}


def phase_masks(count=4):
    return torch.exp(2j * torch.pi * torch.rand(count, *SHAPE))


def magnitudes(model, images, noise_std):
    clean = model.forward(images)
    return with_shot_noise(clean, noise_std, torch.randn_like(clean))


def counts(flux, cells):
    return torch.binomial(torch.full_like(flux, cells**2), 1 - torch.exp(-flux))


def test_the_transform_is_unitary_with_frequency_zero_first():
    masks = phase_masks().numpy()
    expected = np.abs(np.fft.fft2(masks * IMAGES.numpy(), norm="ortho"))
    np.testing.assert_allclose(CodedDiffraction(masks).forward(IMAGES), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("domain", "images"),
    [("unit", IMAGES), ("real", IMAGES - 0.2), ("complex", IMAGES * torch.exp(4j * IMAGES))],
    ids=["unit", "real", "complex"],
)
def test_magnitudes_without_noise_give_the_image_up_to_its_phase(domain, images):
    model = CodedDiffraction(phase_masks(5) * (0.5 + torch.rand(5, *SHAPE)))
    found = tfpnp.solve(model.forward(images), model, domain=domain, **CLASSICAL).image
    assert relative_error(found, images * images.sum((2, 3), keepdim=True).sgn().conj()) < 0.02


def test_shot_noise_does_not_darken_the_image():
    model = CodedDiffraction(phase_masks(32))
    measured = 0.3 * torch.poisson((model.forward(IMAGES + 0.2) / 0.3) ** 2).sqrt()
    fitted = tfpnp.solve(measured, model, 0.15, solver="cg_sense", policy=Schedule(2, mu=1e-4)).image
    projected = tfpnp.solve(measured, model, 0.15, **CLASSICAL).image
    assert projected.mean() / (IMAGES + 0.2).mean() < 0.96
    assert fitted.mean() / (IMAGES + 0.2).mean() == pytest.approx(1, abs=0.015)


def test_gaussian_noise_does_not_brighten_the_image():
    model = CodedDiffraction(phase_masks(32), shot_noise=False)
    clean = model.forward(IMAGES + 0.2)
    measured = (clean + 0.15 * torch.randn_like(clean)).clamp_min(0)
    fitted = tfpnp.solve(measured, model, 0.15, solver="cg_sense", policy=Schedule(2, mu=1e-4)).image
    assert fitted.mean() / (IMAGES + 0.2).mean() == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize(("count", "noise_std", "gain"), [(1, 0.02, 2.5), (4, 0.15, 2.5), (4, 0.3, 2.5)])
def test_the_shipped_policy_improves_on_the_classical_solution(count, noise_std, gain):
    model = CodedDiffraction(phase_masks(count))
    measured = magnitudes(model, IMAGES, noise_std)
    found, classical = tfpnp.solve(measured, model), tfpnp.solve(measured, model, noise_std, **CLASSICAL)
    assert relative_error(found.image, IMAGES) < relative_error(classical.image, IMAGES) / gain
    assert found.denoiser_calls.max() <= 12


@pytest.mark.parametrize("cells", [1, 6])
def test_the_shipped_policy_improves_on_each_pixel_alone(cells):
    measured, model = counts(IMAGES, cells), SinglePhoton(cells)
    found, alone = tfpnp.solve(measured, model), tfpnp.solve(measured, model, **CLASSICAL)
    assert relative_error(found.image, IMAGES) < relative_error(alone.image, IMAGES) / 1.7


def test_magnitudes_may_have_any_units_and_their_noise_level_is_found(smoothing):
    masks, options = phase_masks(), {"denoiser": smoothing, "policy": Schedule(2)}
    measured = magnitudes(CodedDiffraction(masks), IMAGES, 0.02)
    plain = tfpnp.solve(measured, CodedDiffraction(masks), **options)
    assert plain.noise_std == pytest.approx([0.02, 0.02], rel=0.25)
    assert plain.predicted_psnr is None
    scaled = tfpnp.solve(3e-7 * measured[1:].double().numpy(), CodedDiffraction(300 * masks.numpy()), **options)
    assert scaled.image.dtype == np.float64
    assert relative_error(1e9 * torch.from_numpy(scaled.image).float(), plain.image[1:]) < 0.01
    assert scaled.noise_std == pytest.approx(3e-7 * plain.noise_std[1], rel=0.01)


def test_magnitudes_that_fit_no_such_image_get_a_warning():
    model = CodedDiffraction(phase_masks())
    with pytest.warns(MisfitWarning, match='give domain="complex"'):
        tfpnp.solve(model.forward(IMAGES * torch.exp(2j * IMAGES)), model, **CLASSICAL)
    for noise_std in (0.01, None):
        with pytest.warns(MisfitWarning):
            tfpnp.solve(torch.fft.fftshift(model.forward(IMAGES), (2, 3)), model, noise_std)


def test_the_data_step_of_counts_is_the_minimum_and_has_its_gradient():
    lit = torch.tensor([0.0, 0, 1, 5, 15, 16]).view(1, 1, 1, -1)
    problem = replace(SinglePhoton(4).problem(lit, None, Domain.positive), scale=torch.ones(1, 1, 1, 1))
    centre = torch.tensor([-0.1, 0.3, -0.5, 0.9, 1.6, 1.0], dtype=torch.float64).view_as(lit).requires_grad_()
    mu = torch.full((1, 1, 1, 1), 0.7, dtype=torch.float64, requires_grad=True)

    def step(centre, mu):
        return problem.data_step(centre, mu, start=centre, steps=6)

    def objective(angle, count, near):
        flux = -np.log(np.cos(angle) ** 2)
        return ((16 - count) * flux - count * np.log(-np.expm1(-flux))) / 64 + 0.35 * (angle - near) ** 2

    pixels = zip(lit.flatten().tolist(), centre.flatten().tolist(), strict=True)
    expected = [minimize_scalar(objective, bounds=(1e-6, 1.57), args=pixel).x for pixel in pixels]
    assert step(centre, mu).flatten().tolist() == pytest.approx(expected, abs=1e-4)
    assert torch.autograd.gradcheck(step, (centre, mu), atol=1e-3)


def test_counts_give_the_flux_and_need_no_noise_level():
    measured = counts(2 * IMAGES, 100).to(torch.int32).numpy()
    with pytest.warns(UserWarning, match="noise_std is ignored") as caught:
        result = tfpnp.solve(measured, SinglePhoton(100), 0.1, **CLASSICAL)
    assert caught[0].filename == __file__
    assert relative_error(torch.from_numpy(result.image), 2 * IMAGES) < 0.02
    assert result.noise_std is result.predicted_psnr is None
    assert tfpnp.solve(measured, SinglePhoton(100), domain="unit", **CLASSICAL).image.max() == pytest.approx(1)


def test_darkness_and_saturation_give_finite_images():
    for model, shape in ((CodedDiffraction(phase_masks()), (1, 4, *SHAPE)), (SinglePhoton(4), (1, 1, *SHAPE))):
        assert tfpnp.solve(torch.zeros(shape), model).image.abs().max() < 0.01
    saturated = tfpnp.solve(torch.full((1, 1, *SHAPE), 16), SinglePhoton(4)).image
    assert 3 < saturated.min() <= saturated.max() <= np.log(16 * 16) + 1e-3


ONES = np.ones((1, 2, 8, 8))
DIFFRACTION, PHOTONS = CodedDiffraction(ONES[0] - 2 * np.eye(8)), SinglePhoton(4)


@pytest.mark.parametrize(
    ("measured", "model", "options", "message"),
    [
        (ONES[0], DIFFRACTION, {}, r"must be \(batch, 2, 8, 8\)"),
        (-ONES, DIFFRACTION, {}, "must not be negative"),
        (1j * ONES, DIFFRACTION, {}, "must be real"),
        (ONES, DIFFRACTION, {"uncertainty": True}, "needs a linear operator"),
        (ONES, DIFFRACTION, {"solver": "dgec"}, "needs a least-squares data term"),
        (ONES[0], PHOTONS, {}, r"must be \(batch, 1, H, W\)"),
        (17 * ONES, PHOTONS, {}, "from 0 to 16, but the counts run from 17"),
        (-ONES, PHOTONS, {}, "run from -1"),
        (0.5 * ONES, PHOTONS, {}, "whole numbers"),
        (ONES, PHOTONS, {"domain": "complex"}, "positive or unit"),
        (ONES, PHOTONS, {"adapt": True}, "needs a linear operator"),
    ],
)
def test_bad_input_is_refused_with_the_reason(measured, model, options, message):
    with pytest.raises(InputError, match=message):
        tfpnp.solve(measured, model, **options)


@pytest.mark.parametrize(
    ("kind", "argument"),
    [(CodedDiffraction, ONES), (CodedDiffraction, ONES[0]), (SinglePhoton, 0), (SinglePhoton, 2.5)],
)
def test_a_model_that_cannot_exist_is_refused(kind, argument):
    with pytest.raises(InputError, match=r"masks|cells"):
        kind(argument)


@pytest.mark.parametrize("modality", ["phase_retrieval", "single_photon"])
def test_a_step_in_the_environment_is_rewarded(modality, small_data):
    env = gymnasium.make("tfpnp/PnP-v0", modality=modality, denoiser="tv", data=replace(small_data, coils=[1, 8]))
    env.reset(seed=0)
    _, reward, *_ = env.step({"stop": 0, "parameters": np.array([0.3, -0.2], np.float32)})
    assert reward > 0


def test_photon_counts_refuse_a_noise_setting(small_data):
    with pytest.raises(InputError, match=r"data\.conditions\.cells"):
        training_sets(replace(small_data, snr=20), modality="single_photon")
