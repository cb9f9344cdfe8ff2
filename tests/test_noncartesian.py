"""Reconstructing arrays with a trajectory, and what is found from them."""

import numpy as np
import pytest
import torch
from helpers import relative_error
from scans import psnr
from shots import GRIDDING, LEAST_SQUARES, arms, coil_images, direct_sum, scan, spokes

import tfpnp
from tfpnp.mri.noncartesian.delays import estimate_delays, evened
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.trust.misfit import MisfitWarning

SHAPE = (32, 32)
SPOKES = spokes(24, SHAPE)
KSPACE, TRUTH = scan(SPOKES, SHAPE)
FULL = spokes(52, SHAPE)
SINGLE, SINGLE_TRUTH = scan(FULL, SHAPE, coils=1)


@pytest.mark.parametrize(
    ("trajectory", "shape", "coils"),
    [
        (spokes(20, (45, 38)), (45, 38), 4),
        (spokes(50, (40, 40), start=0), (40, 40), 1),
        (arms(4, (40, 40), 2.5, 1.5), (40, 40), 4),
    ],
    ids=["odd spokes", "centre-out", "spiral"],
)
def test_the_default_is_far_better_than_gridding_and_knows_its_error(trajectory, shape, coils):
    kspace, truth = scan(trajectory, shape, coils, noise=0.01)
    result = tfpnp.reconstruct(1e-5 * kspace, trajectory=trajectory, shape=shape)
    gridded = tfpnp.reconstruct(kspace, trajectory=trajectory, shape=shape, **GRIDDING)
    assert psnr(1e5 * result.image, truth) > max(29, psnr(gridded.image, truth) + 5)
    reached = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")) <= 0.5  # The prediction's scope.
    error = np.fft.ifft2(reached * np.fft.fft2(abs(1e5 * result.image) - truth)).real
    assert result.predicted_psnr == pytest.approx(psnr(truth + error, truth), abs=3)
    assert 0.007 < 1e5 * result.noise_std < 0.02


def test_maps_times_image_predict_other_spokes_and_can_be_given_back():
    result = tfpnp.reconstruct(torch.from_numpy(KSPACE), trajectory=torch.from_numpy(SPOKES), **LEAST_SQUARES)
    others = spokes(5, SHAPE, first=24)
    predicted = direct_sum((result.maps[0] * result.image).numpy(), others)
    assert relative_error(predicted, scan(others, SHAPE)[0]) < 0.05
    again = tfpnp.reconstruct(KSPACE, trajectory=SPOKES / 32, maps=result.maps, uncertainty=True, **LEAST_SQUARES)
    assert relative_error(again.image, result.image) < 0.02
    assert again.error_map.shape == SHAPE


@pytest.mark.parametrize(
    ("trajectory", "options", "units"),
    [
        (FULL / 32, {"shape": SHAPE}, "cycles per pixel"),
        (FULL * np.pi / 16, {"shape": SHAPE}, "radians per pixel"),
        (FULL @ [1, 1j], {}, "cycles per field of view"),
        (np.pad(FULL, [(0, 0), (0, 0), (0, 1)]), {}, "cycles per field of view"),
    ],
)
def test_the_usual_units_and_forms_give_one_image(trajectory, options, units):
    result = tfpnp.reconstruct(SINGLE, trajectory=trajectory, **options, **GRIDDING)
    assert f"radial, 52 shots of 64 samples in {units}" in result.trajectory_summary
    assert psnr(result.image, SINGLE_TRUTH) > 26
    assert relative_error(result.image, tfpnp.reconstruct(SINGLE, trajectory=FULL, **GRIDDING).image) < 1e-3


@pytest.mark.parametrize(
    ("trajectory", "options", "shape"),
    [
        (spokes(7, (40, 24)), {}, (40, 24)),
        (arms(1, SHAPE, 4), {}, SHAPE),
        (FULL / 32, {}, (64, 64)),  # The readout encodes twice the view.
        (FULL, {"shape": (16, 16), "trajectory_units": "cycles_per_fov"}, (16, 16)),
    ],
)
def test_the_size_follows_from_the_trajectory(trajectory, options, shape):
    blank = np.zeros(trajectory.shape[:2], np.complex64)
    image = tfpnp.reconstruct(blank, trajectory=trajectory, **options, **GRIDDING).image
    assert image.shape == shape
    assert not image.any()


def changed(values, index, value):
    values = values.copy()
    values[index] = value
    return values


@pytest.mark.parametrize(
    ("kspace", "trajectory", "options", "message"),
    [
        (KSPACE, SPOKES[:-1], {}, "does not fit kspace"),
        (KSPACE, SPOKES.transpose(1, 0, 2), {}, "does not fit kspace"),
        (KSPACE, spokes(24, SHAPE, start=0, step=0.25), {}, "strongest far from"),
        (KSPACE, SPOKES[np.random.default_rng(0).permutation(24)], {}, "another order"),
        (KSPACE, changed(SPOKES, (3, 5, 0), np.nan), {}, "trajectory holds NaN"),
        (changed(KSPACE, (0, 3, 5), np.inf), SPOKES, {}, "kspace holds NaN"),
        (KSPACE, np.concatenate([SPOKES, SPOKES[::-1, :, :1]], 2), {}, "3-D"),
        (KSPACE, SPOKES / 16, {}, "none of the usual units"),
        (KSPACE, SPOKES * 2 * np.pi, {}, "cycles apart.*units"),
        (KSPACE, SPOKES * 1000, {}, "check its units"),
        (KSPACE, SPOKES, {"shape": (16, 16)}, "does not fit an image of 16 × 16"),
        (KSPACE, SPOKES, {"trajectory_units": "radians_per_pixel", "shape": SHAPE}, "check its units"),
        (KSPACE, SPOKES, {"trajectory_units": "mm"}, "unknown trajectory units"),
        (KSPACE, SPOKES + 16, {}, "centre"),
        (KSPACE, 0 * SPOKES, {}, "spans no plane"),
        (KSPACE, SPOKES, {"shape": (32.5, 32)}, "two whole numbers"),
        (KSPACE, None, {"shape": SHAPE}, "only for scans with a trajectory"),
        (SINGLE * 1j, FULL, {"real": True}, "has a phase"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kspace, trajectory, options, message):
    with pytest.raises(ValueError, match=message):
        tfpnp.reconstruct(kspace, trajectory=trajectory, **options, **GRIDDING)


@pytest.mark.parametrize("coils", [1, 3])
def test_gradient_delays_and_eddy_currents_are_corrected(coils):
    directions = FULL[:, -1] / np.linalg.norm(FULL[:, -1], axis=1, keepdims=True)
    kspace, truth = scan(FULL + 0.5 * (directions @ [[1.4, 0.2], [0.2, -0.6]])[:, None], SHAPE, coils)
    if coils > 1:
        kspace *= np.exp(0.3j * directions[:, :1])
    result = tfpnp.reconstruct(kspace, trajectory=FULL, **LEAST_SQUARES)
    assert result.gradient_delays == pytest.approx((1.4, -0.6, 0.2), abs=0.05)
    assert psnr(result.image, truth) > 30
    with pytest.warns(MisfitWarning):
        left = tfpnp.reconstruct(kspace, trajectory=FULL, correct_delays=False, **LEAST_SQUARES)
    assert psnr(left.image, truth) < 25


@pytest.mark.parametrize("coils", [1, 3])
def test_bright_signal_outside_the_view_does_no_harm(coils):
    rows, columns = np.ogrid[-32:32, -32:32]
    inside = coil_images(SHAPE, coils)
    outside = 2 * (np.hypot(rows - 4, columns - 23) < 4) * np.exp(1j * np.arange(coils))[:, None, None]
    kspace = direct_sum(np.pad(inside, [(0, 0), (16, 16), (16, 16)]) + outside, spokes(80, SHAPE), SHAPE)
    result = tfpnp.reconstruct(kspace, trajectory=spokes(80, SHAPE), **LEAST_SQUARES)
    assert psnr(result.image, np.linalg.norm(inside, axis=0)) > 29


def test_frames_share_their_maps_but_different_slices_do_not():
    paths = np.stack([spokes(13, SHAPE, first=13 * frame) for frame in range(3)])
    for seeds, shared in (((0, 0, 0), True), ((0, 1, 2), False)):
        kspace, truths = zip(*(scan(path, SHAPE, seed=s) for path, s in zip(paths, seeds, strict=True)), strict=True)
        result = tfpnp.reconstruct(np.stack(kspace), trajectory=paths, **LEAST_SQUARES)
        assert np.array_equal(result.maps[0], result.maps[2]) == shared
        assert min(psnr(*pair) for pair in zip(result.image, truths, strict=True)) > 22


def test_a_stack_gives_each_slice_as_it_is_alone_and_zeros_for_an_empty_one():
    other = scan(SPOKES, SHAPE, seed=1)[0]
    result = tfpnp.reconstruct(np.stack([KSPACE, 0 * KSPACE, 1e4 * other]), trajectory=SPOKES, **LEAST_SQUARES)
    assert (
        relative_error(result.image[2], 1e4 * tfpnp.reconstruct(other, trajectory=SPOKES, **LEAST_SQUARES).image) < 0.01
    )
    assert not result.image[1].any()
    assert not result.gradient_delays.any()


def test_spokes_that_are_zero_or_masked_count_as_not_measured():
    kept = np.arange(52) < 30
    expected = tfpnp.reconstruct(SINGLE[:, kept], trajectory=FULL[kept], **GRIDDING).image
    for kspace, mask in ((SINGLE * kept[:, None], None), (SINGLE, kept[:, None])):
        assert relative_error(tfpnp.reconstruct(kspace, mask, trajectory=FULL, **GRIDDING).image, expected) < 1e-3


def test_correlated_noise_a_dead_coil_and_noise_alone(rng):
    mixing = np.array([[1, 0, 0], [1, 0.3, 0], [0, 0, 0]])
    noise = np.einsum("dc,csp->dsp", mixing, rng.standard_normal((*KSPACE.shape, 2)) @ [1, 1j])
    for signal in (KSPACE * [[[1]], [[1]], [[0]]], 0):
        result = tfpnp.reconstruct(signal + 0.05 * noise, trajectory=SPOKES, **GRIDDING)
        assert result.noise_std == pytest.approx(0.05, rel=0.3)
        assert np.isfinite(result.image).all()
        assert not result.maps[:, 2].any()


def test_a_spike_is_warned_of():
    with pytest.warns(MisfitWarning, match="spike"):
        tfpnp.reconstruct(changed(SINGLE, (0, 7, 50), 5), trajectory=FULL, **LEAST_SQUARES)


def test_spokes_that_barely_hold_the_object_get_no_false_corrections():
    trajectory = spokes(30, SHAPE, step=1, start=-0.5 + 0.5 / 32)
    corners = np.hypot(*np.ogrid[-16:16, -16:16]) > 15
    kspace = direct_sum(coil_images(SHAPE, 1) + corners * np.exp(0.1j * np.arange(32)), trajectory)
    shots = Shots(torch.from_numpy(kspace), torch.from_numpy(trajectory / 32).float(), SHAPE)
    assert estimate_delays(shots) is None
    assert relative_error(evened(shots, 0).kspace, kspace) < 0.005
