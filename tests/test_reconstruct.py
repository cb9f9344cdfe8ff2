"""tfpnp.reconstruct, with the shipped denoiser and policy."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, relative_error
from scans import every_other_line, psnr, rss, simulate, to_images, to_kspace

import tfpnp
from tfpnp.mri import masks
from tfpnp.tuning.controllers import Schedule

FULL, TRUTH, MAPS = simulate((64, 53), 8, seed=2)
KSPACE = every_other_line(FULL)


@pytest.fixture(scope="module")
def plain():
    return tfpnp.reconstruct(KSPACE)


def test_nothing_but_kspace_is_needed(plain):
    assert psnr(plain.image, TRUTH) > psnr(rss(KSPACE), TRUTH) + 12
    assert plain.image.dtype == np.complex64
    assert 1 <= plain.iterations == plain.denoiser_calls == len(plain.parameters["mu"]) == len(plain.parameters["eta"])


def test_tensors_give_tensors_and_inputs_are_left_alone(plain, device):
    kspace = torch.from_numpy(KSPACE.copy()).to(device)
    image = tfpnp.reconstruct(kspace, device=device).image
    assert image.device == kspace.device
    assert relative_error(image.abs(), np.abs(plain.image)) < 0.01
    assert np.array_equal(kspace.cpu(), KSPACE)


@pytest.mark.parametrize("gain", [1e-17, 1e-12, 1e-5, 1e4, 1e12])
def test_scaling_the_data_only_scales_the_image(plain, gain):
    result = tfpnp.reconstruct(KSPACE * np.float32(gain))
    assert relative_error(result.image / gain, plain.image) < 3e-3
    assert result.parameters["eta"] == pytest.approx(plain.parameters["eta"], rel=0.03)  # bfloat16 rounds.
    assert result.noise_std / gain == pytest.approx(plain.noise_std, rel=1e-3)


def test_slices_are_independent_and_an_empty_one_gives_zeros(plain):
    other = every_other_line(simulate((64, 53), 8, seed=1)[0])
    result = tfpnp.reconstruct(np.stack([1e6 * other, 0 * KSPACE, KSPACE]))
    assert not result.image[1].any()
    assert result.iterations[1:].tolist() == [0, plain.iterations]
    assert relative_error(result.image[2], plain.image) < 3e-3


def test_a_dead_coil_costs_only_its_own_signal():
    dead = FULL * (np.arange(8) > 0)[:, None, None]
    assert psnr(tfpnp.reconstruct(every_other_line(dead)).image, rss(dead)) > 36


def test_the_image_compares_with_the_coils_sum_of_squares_after_whitening_and_compression(rng):
    gains = np.geomspace(0.3, 3, 20)[:, None, None]
    full = (simulate((48, 40), 20)[0] * gains).astype(np.complex64)
    result = tfpnp.reconstruct(every_other_line(full), noise_std=np.diag(2 * (0.003 * gains.ravel()) ** 2))
    assert psnr(result.image, rss(full)) > 36


def test_given_maps_mask_and_noise_are_used_whatever_the_maps_scale(rng):
    mask = masks.equispaced((64, 53), 2, rng, centre=0)[0]
    result = tfpnp.reconstruct(FULL, mask, 7 * MAPS, noise_std=0.003)
    assert psnr(result.image, TRUTH) > 38
    assert result.noise_std == pytest.approx(0.003)


def test_full_partial_fourier_and_zero_padded_scans_work():
    assert psnr(tfpnp.reconstruct(FULL).image, TRUTH) > psnr(rss(FULL), TRUTH)
    partial = FULL * (np.arange(53) > 16)
    assert psnr(tfpnp.reconstruct(partial).image, TRUTH) > psnr(rss(partial), TRUTH) + 2
    padded = np.pad(FULL, ((0, 0), (0, 0), (8, 8)))
    result = tfpnp.reconstruct(every_other_line(padded), mask=np.ones(69))
    assert psnr(result.image, rss(padded)) > 28
    assert result.noise_std == pytest.approx(0.003, rel=0.4)


def test_a_folded_field_of_view_gets_two_map_sets(plain):
    folded = np.zeros((8, 64, 48), complex)
    np.add.at(folded, (..., (np.arange(80) - 16) % 48), to_images(simulate((64, 80), 8)[0]))
    full = to_kspace(folded)
    result = tfpnp.reconstruct(every_other_line(full, 18))
    assert (plain.map_sets, result.map_sets) == (1, 2)
    assert psnr(result.image, rss(full)) > 34


@pytest.mark.parametrize("coils", [1, 8])
def test_a_real_image_comes_back_real_and_not_negative(coils, rng):
    kspace = to_kspace(TRUTH * (MAPS if coils > 1 else 1)) * masks.points((64, 53), 3, rng, centre=16)
    image = tfpnp.reconstruct(kspace, real=True, noise_std=0.003).image
    assert image.dtype == np.float32
    assert image.min() >= 0
    assert psnr(image, TRUTH) > 32


def test_hand_set_parameters_go_in_as_a_policy():
    result = tfpnp.reconstruct(KSPACE, policy=Schedule(3, mu=0.1, eta=[0.1, 0.05, 0.02]))
    assert result.parameters["eta"] == pytest.approx([0.1, 0.05, 0.02])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kspace": np.where(np.arange(53) == 3, np.nan, KSPACE)}, "NaN or infinite"),
        ({"kspace": np.where(np.arange(53) == 3, np.inf, KSPACE)}, "NaN or infinite"),
        ({"kspace": KSPACE[0, 0]}, r"shape \(53,\)"),
        ({"kspace": KSPACE[:0]}, "no samples"),
        ({"kspace": np.abs(KSPACE)}, "must be complex"),
        ({"kspace": np.fft.ifftshift(FULL, (1, 2))}, "must be centred"),
        ({"kspace": simulate((96, 80), 4)[0].transpose(1, 2, 0)}, "coils last"),
        ({"kspace": every_other_line(FULL, centre=0)}, "calibration block"),
        ({"kspace": np.broadcast_to(np.complex64(1), (200, 4000, 4000))}, "past the limit"),
        ({"mask": np.ones((53, 64))}, "does not fit"),
        ({"mask": np.zeros((64, 53))}, "samples nothing"),
        ({"maps": MAPS[:3]}, "do not fit"),
        ({"maps": MAPS * np.nan}, "maps holds NaN"),
        ({"maps": MAPS * 0}, "maps are zero"),
        ({"noise_std": -1.0}, "not negative"),
        ({"noise_std": -np.eye(8)}, "covariance"),
        ({"solver": "magic"}, "unknown solver"),
    ],
)
def test_bad_arguments_raise_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        tfpnp.reconstruct(**{"kspace": KSPACE} | arguments)


def test_reconstructing_imports_neither_gymnasium_nor_hydra():
    check = "import sys, tfpnp.mri.volumes; sys.exit(bool({'gymnasium', 'hydra'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)
