import sys
from types import SimpleNamespace

import pytest
import torch
from helpers import phantom, random_complex, relative_error

from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import DENOISERS, KernelDensity, LearnedDenoiser, ModuleDenoiser, Noise, load_denoiser
from tfpnp.errors import InputError
from tfpnp.training.denoiser import DenoiserTrainer, DenoiserTraining, train_denoiser
from tfpnp.training.muon import Muon
from tfpnp.transforms.algebra import power
from tfpnp.transforms.wavelets import HAAR


def level(std):
    return Noise(torch.full((1, 1, 1, 1), std))


@pytest.fixture(scope="module")
def exact():
    shipped = load_denoiser()
    return LearnedDenoiser(shipped.architecture, shipped.weights, dtype=torch.float32)


@pytest.mark.parametrize("shape", [(64, 64), (45, 71)])
@pytest.mark.parametrize(("name", "left"), [("unet", 1 / 3), ("corr_corr", 1 / 3), ("wavelet", 0.6), ("tv", 0.45)])
def test_named_denoisers_remove_noise_at_any_size(name, left, shape, device):
    clean = phantom(shape)[None, None] * torch.polar(torch.tensor(1.0), torch.linspace(0, 2, shape[1]))
    noisy = clean + 0.1 * 2**0.5 * random_complex(*clean.shape)
    denoised = load_denoiser(name)(noisy.to(device), Noise(level(0.1).std.to(device)))
    assert relative_error(denoised, clean) < left * relative_error(noisy, clean)


def test_scale_and_global_phase_pass_straight_through(exact):
    image, factor = 1 + 0.2 * random_complex(1, 1, 24, 20), 3 * (0.6 + 0.8j)
    assert relative_error(exact(factor * image, level(0.3)), factor * exact(image, level(0.1))) < 1e-4


@pytest.mark.parametrize("name", ["unet", "unet_fast"])
def test_bfloat16_stays_far_below_the_noise(name):
    exact = load_denoiser(name).precise()
    image = phantom((32, 32))[None, None] + 0.05 * random_complex(1, 1, 32, 32)
    rough = LearnedDenoiser(exact.architecture, exact.weights, dtype=torch.bfloat16)
    assert 0 < power(rough(image, level(0.035)) - exact(image, level(0.035))).mean().sqrt() < 2e-3


def test_the_white_equivalent_has_the_power_of_the_coloured_noise():
    std = torch.linspace(2, 0.5, 13)
    bands = [s * band for s, band in zip(std, HAAR.analyse(torch.randn(256, 256)), strict=True)]
    measured = HAAR.synthesise(bands, (256, 256)).std().item()
    assert Noise(std.view(1, 13, 1, 1)).white().item() == pytest.approx(measured, rel=0.02)


def test_corr_corr_reads_the_noise_from_its_side_channel():
    clean, std = phantom((64, 64))[None, None].cfloat(), torch.logspace(-0.6, -1.6, 13).view(1, 13, 1, 1)
    noisy, denoiser = clean + Noise(std).colour(2**0.5 * random_complex(*clean.shape)), load_denoiser("corr_corr")
    right, *wrong = (relative_error(denoiser(noisy, Noise(told)), clean) for told in (std, std / 4, std.flip(1)))
    assert right < 0.9 * min(wrong)


def test_the_kernel_density_denoiser_obeys_tweedies_formula():
    examples, std = 0.3 * random_complex(5, 2, 3), 0.4
    point = torch.randn(2, 3, 2).mul(0.3).requires_grad_()
    kernels = torch.distributions.Normal(torch.view_as_real(examples), std)
    (score,) = torch.autograd.grad(kernels.log_prob(point).sum((1, 2, 3)).logsumexp(0), point)
    image = torch.view_as_complex(point.detach())[None, None]
    assert (
        relative_error(
            (KernelDensity(examples)(image, level(std)) - image)[0, 0] / std**2, torch.view_as_complex(score)
        )
        < 1e-4
    )


@pytest.mark.parametrize("options", [{"channels": 2}, {"channels": 1}, {"channels": 1, "offset": True}])
def test_a_module_gets_each_samples_own_noise_level(options):
    class Subtract(torch.nn.Module):
        def forward(self, x, sigma):
            assert x.shape[1] == options["channels"]
            return x - sigma.view(-1, 1, 1, 1)

    image, std = random_complex(3, 2, 4, 5), torch.rand(3, 1, 1, 1)
    assert relative_error(ModuleDenoiser(Subtract(), **options)(image, Noise(std)), image - std * (1 + 1j)) < 1e-6


def test_bm3d_is_called_on_each_part_or_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "bm3d", None)
    with pytest.raises(InputError, match="non-commercial"):
        load_denoiser("bm3d")
    monkeypatch.setitem(sys.modules, "bm3d", SimpleNamespace(bm3d=lambda image, sigma: image * sigma))
    image, denoiser = random_complex(1, 1, 8, 8), load_denoiser("bm3d")
    assert relative_error(denoiser(image, level(0.5)), image / 2) < 1e-6
    assert not denoiser.differentiable


def test_every_denoiser_has_an_identity_of_its_own_that_repeats():
    names = sorted(set(DENOISERS) - {"bm3d"})
    first, second = ([load_denoiser(name).identity for name in names] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(names)


@pytest.mark.parametrize("network", [{}, {"network": "dncnn", "side_channel": True}])
def test_training_learns_to_denoise_and_resumes_exactly(network, image_folder, tmp_path, monkeypatch):
    data = DataSettings(path=str(image_folder), size=None, crop=16, noise=[0.1, 0.2], real_share=0.3)
    settings = DenoiserTraining(
        steps=160, validate_every=20, widths=[16, 16], batch_size=4, data=data, device="cpu", **network
    )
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


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_steps_as_torchs_does(shape):
    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    own, theirs = start.clone(), start.clone()
    optimisers = Muon([own], 0.1, 0.05), torch.optim.Muon([theirs], 0.1, 0.05, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        own.grad = theirs.grad = gradient
        for optimiser in optimisers:
            optimiser.step()
    assert relative_error(own - start, theirs - start) < 0.05
    assert optimisers[0].state[own].keys() == optimisers[1].state[theirs].keys()


def test_the_gradient_follows_a_smooth_turn_of_the_phase():
    """Turning the input turns the output by as much."""
    image = (phantom((32, 32)) + 0.05 * random_complex(32, 32))[None, None]
    turn, gain = torch.zeros(2, requires_grad=True).unbind()
    output = load_denoiser().precise()(image * torch.exp(gain + 1j * turn), level(0.05))
    by_turn, by_gain = torch.autograd.grad((output * image.conj()).imag.sum(), [turn, gain])
    assert by_turn == pytest.approx((output * image.conj()).real.sum().item(), rel=0.003)
    assert abs(by_gain) < 0.01 * by_turn
