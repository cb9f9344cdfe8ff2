import pytest
import torch
from helpers import phantom, random_complex, relative_error

from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import LearnedDenoiser, Noise, load_denoiser
from tfpnp.denoisers.training import DenoiserTrainer, DenoiserTraining, train_denoiser
from tfpnp.physics.algebra import power
from tfpnp.physics.wavelets import HAAR


def level(std):
    return Noise(torch.full((1, 1, 1, 1), std))


@pytest.fixture(scope="module")
def exact():
    shipped = load_denoiser()
    return LearnedDenoiser(shipped.architecture, shipped.weights, dtype=torch.float32)


@pytest.mark.parametrize("shape", [(64, 64), (45, 71)])
def test_the_shipped_denoiser_removes_most_noise_at_any_size(shape, device):
    clean = phantom(shape)[None, None] * torch.polar(torch.tensor(1.0), torch.linspace(0, 2, shape[1]))
    noisy = clean + 0.1 * 2**0.5 * random_complex(*clean.shape)
    denoised = load_denoiser()(noisy.to(device), Noise(level(0.1).std.to(device)))
    assert relative_error(denoised, clean) < 0.3 * relative_error(noisy, clean)


def test_scale_and_global_phase_pass_straight_through(exact):
    image, factor = 1 + 0.2 * random_complex(1, 1, 24, 20), 3 * (0.6 + 0.8j)
    assert relative_error(exact(factor * image, level(0.3)), factor * exact(image, level(0.1))) < 1e-4


def test_bfloat16_stays_far_below_the_noise(exact):
    image = phantom((32, 32))[None, None] + 0.05 * random_complex(1, 1, 32, 32)
    rough = LearnedDenoiser(exact.architecture, exact.weights, dtype=torch.bfloat16)
    assert 0 < power(rough(image, level(0.035)) - exact(image, level(0.035))).mean().sqrt() < 2e-3


def test_the_white_equivalent_has_the_power_of_the_coloured_noise():
    std = torch.linspace(2, 0.5, 13)
    bands = [s * band for s, band in zip(std, HAAR.analyse(torch.randn(256, 256)), strict=True)]
    measured = HAAR.synthesise(bands, (256, 256)).std().item()
    assert Noise(std.view(1, 13, 1, 1)).white().item() == pytest.approx(measured, rel=0.02)


def test_training_learns_to_denoise_and_resumes_exactly(image_folder, tmp_path, monkeypatch):
    data = DataSettings(path=str(image_folder), size=None, crop=16, noise=[0.1, 0.2], real_share=0.3)
    settings = DenoiserTraining(steps=120, validate_every=20, widths=[16, 16], batch_size=4, data=data, device="cpu")
    train_denoiser(settings, tmp_path / "whole")
    trained = load_denoiser(tmp_path / "whole")
    clean = phantom((32, 32), seed=99)[None, None].cfloat()
    noisy = clean + 0.2 * random_complex(*clean.shape)
    assert relative_error(trained(noisy, level(0.14)), clean) < 0.8 * relative_error(noisy, clean)

    step, calls = DenoiserTrainer.step, iter(range(30))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(DenoiserTrainer, "step", lambda *arguments: (next(calls), step(*arguments))[1])
        train_denoiser(settings, tmp_path / "broken")
    train_denoiser(settings, tmp_path / "broken")
    assert load_denoiser(tmp_path / "broken").identity == trained.identity
