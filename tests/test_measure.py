"""What is taken for k-space, which samples count as measured, and where the centre is."""

import numpy as np
import pytest
import torch
from helpers import phantom, relative_error
from scans import every_other_line, psnr, rss, simulate, to_images, to_kspace
from scipy import ndimage

import tfpnp
from tfpnp.mri import masks
from tfpnp.mri.calibration.checks import measure
from tfpnp.mri.framing import Framing
from tfpnp.mri.prepared import prepare_cartesian
from tfpnp.mri.slices import reconstruct_slices
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule

CPU = torch.device("cpu")
SHAPE = (96, 64)
FULL, TRUTH, MAPS = simulate(SHAPE, 4)
KSPACE = every_other_line(FULL)
QUICK = {"policy": Schedule(2), "denoiser": "tv"}


def noise(shape, rng):
    return rng.standard_normal((*shape, 2)) @ [1, 1j]


def along(radius, angle):
    """The phantom's k-space on a trajectory in polar coordinates."""
    dense = to_kspace(np.pad(to_images(FULL), ((0, 0), (96, 96), (112, 112))))
    places = [144 + 3 * radius * np.cos(angle), 144 + 3 * radius * np.sin(angle)]
    return np.stack([ndimage.map_coordinates(coil, places, order=1) for coil in dense])


def spokes():
    return along(np.arange(-32, 32, 0.5)[:, None], np.arange(40) * 1.94)


def spiral():
    time = np.linspace(0, 1, 600)
    return along(32 * time, 25 * time + np.arange(12)[:, None] * np.pi / 6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: TRUTH[None] + 0j, "image"),
        (lambda: to_images(FULL), "coil images"),
        (spokes, "radial"),
        (lambda: spokes().transpose(0, 2, 1), "radial"),
        (spiral, "spiral"),
        (lambda: np.fft.ifft(FULL, axis=1), "image space"),
    ],
)
def test_what_is_not_cartesian_kspace_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=f"not Cartesian k-space.*{cause}"):
        measure(make(), CPU)


@pytest.mark.parametrize("level", [0, 0.01, 0.3, 30])
@pytest.mark.parametrize("radius", [0.5, 1.5, 3, 8, 30])
def test_true_scans_pass_however_small_or_noisy(radius, level, rng):
    rows, columns = np.ogrid[-48:48, -32:32]
    for centre in (0, 11):
        kspace = to_kspace(MAPS * (np.hypot(rows - centre, columns) < radius)) + level * noise(FULL.shape, rng)
        for mask in (True, masks.lines(SHAPE, 4, rng, centre=8), masks.points(SHAPE, 4, rng, centre=8)):
            assert measure(kspace * mask, CPU)[0].echo == (0, 0)


@pytest.mark.parametrize("level", [0, 0.01])
@pytest.mark.parametrize("thickness", [1, 2, 3])
def test_the_thin_end_of_an_object_is_not_taken_for_spokes(thickness, level, rng):
    image = np.zeros(SHAPE)
    image[48 : 48 + thickness, 8:56] = 1
    assert measure(to_kspace(MAPS * image) + level * noise(FULL.shape, rng), CPU)[0].mask.any()


def test_a_spike_is_not_the_echo():
    spiked = FULL.copy()
    spiked[:, 20, 10] = 5 * np.abs(FULL).max()
    assert measure(spiked, CPU)[0].echo == (0, 0)


def test_rounding_errors_in_gaps_are_gaps():
    rounded = torch.fft.fft2(torch.fft.ifft2(torch.from_numpy(KSPACE)))
    assert (rounded != 0).float().mean() > 0.9
    assert np.array_equal(measure(rounded, CPU)[0].mask, KSPACE[0] != 0)


def test_a_given_mask_is_obeyed_down_to_single_holes():
    mask = np.ones(SHAPE, bool)
    mask[47, 30] = mask[3, 5] = False
    for kspace in (FULL, FULL * mask):
        assert np.array_equal(measure(kspace, CPU, mask=mask)[0].mask, mask)
    assert measure(FULL * mask, CPU)[0].mask.all()


def test_a_mask_may_undersample_an_elliptical_scan(rng):
    ellipse = np.hypot(*np.ogrid[-1:1:96j, -1:1:64j]) < 1
    mask = masks.equispaced(SHAPE, 3, rng, centre=8)
    assert np.array_equal(measure(FULL * ellipse, CPU, mask=mask)[0].mask, mask & ellipse)


@pytest.mark.parametrize(
    ("kspace", "change"),
    [(KSPACE, np.logical_not), (KSPACE, lambda mask: np.roll(mask, 1, 1)), (FULL, np.fft.ifftshift)],
)
def test_a_mask_that_the_data_contradict_is_refused(kspace, change):
    with pytest.raises(ValueError, match="the mask"):
        measure(kspace, CPU, mask=change(KSPACE[0] != 0))


@pytest.mark.parametrize("phase", [1j, -1, np.exp(1j * np.linspace(-1, 1, 64))])
@pytest.mark.parametrize("maps", [None, MAPS])
def test_real_is_refused_for_an_image_with_a_phase(phase, maps):
    kspace = every_other_line(to_kspace(TRUTH * phase * (np.ones((1, 1, 1)) if maps is None else maps)), 16)
    with pytest.raises(ValueError, match="real=True"):
        tfpnp.reconstruct(kspace, maps=maps, real=True, **QUICK)


def test_real_is_accepted_in_heavy_noise(rng):
    kspace = to_kspace(phantom(SHAPE).numpy()) + 2 * noise(SHAPE, rng)
    assert tfpnp.reconstruct(kspace, real=True, **QUICK).image.min() >= 0


@pytest.mark.parametrize("coils", [1, 4])
def test_an_echo_stored_off_centre_gives_the_same_image_and_phase(coils):
    partial = KSPACE[:coils] * (np.arange(96) >= 24)[:, None]
    expected = tfpnp.reconstruct(partial, **QUICK).image
    assert relative_error(tfpnp.reconstruct(np.roll(partial, (-24, 9), (1, 2)), **QUICK).image, expected) < 1e-3


def test_an_asymmetric_echo_without_padding_keeps_its_size():
    kspace = KSPACE[:, 26:]
    assert psnr(tfpnp.reconstruct(kspace).image, rss(FULL[:, 26:])) > psnr(rss(kspace), rss(FULL[:, 26:])) + 8


def test_a_small_shift_of_the_echo_is_the_objects_own_phase():
    kspace = np.roll(FULL[0], 6, 0)
    assert measure(kspace[None], CPU)[0].echo == (6, 0)
    assert relative_error(tfpnp.reconstruct(kspace, **QUICK).image, to_images(kspace)) < 0.1


def test_slices_whose_peaks_differ_a_little_get_one_shift():
    first, second = tfpnp.reconstruct(np.stack([np.roll(FULL[:1], shift, 1) for shift in (20, 21)]), **QUICK).image
    assert relative_error(second, first * np.exp(2j * np.pi * np.arange(-48, 48) / 96)[:, None]) < 0.05


@pytest.mark.parametrize("shift", [0, 6, 20])
def test_maps_times_image_are_the_coils_images_and_maps_can_be_given_back(shift):
    gains = np.array([1, 0, 3, 0.5])[:, None, None]
    full, kspace = (np.roll(gains * values, shift, 1) for values in (FULL, KSPACE))
    result = tfpnp.reconstruct(kspace, noise_std=0.003 * gains.ravel(), **QUICK)
    assert result.maps.shape == (1, *FULL.shape)
    assert relative_error(result.maps[0] * result.image, to_images(full)) < 0.15
    again = tfpnp.reconstruct(kspace, maps=result.maps, noise_std=0.003 * gains.ravel(), **QUICK)
    assert relative_error(again.maps * again.image, result.maps * result.image) < 0.02


def test_maps_and_phase_are_framed_like_the_image():
    framing = Framing(encoded=SHAPE, start=(8, 4), kept=(80, 56), shape=(120, 70))
    kspace = np.roll(FULL, 6, 0)
    slices = [measure(kspace, CPU, framing=framing)]
    (result,) = reconstruct_slices(prepare_cartesian(slices, real=False), *choose_controller("admm", **QUICK))
    assert relative_error(result.maps[0] * result.image, framing.apply(torch.from_numpy(to_images(kspace)))) < 0.15


def test_maps_are_a_list_for_several_slices_and_none_for_one_coil():
    stack = torch.from_numpy(np.stack([KSPACE, 0 * KSPACE]))
    result = tfpnp.reconstruct(stack, **QUICK)
    assert [(maps.shape, bool(maps.any())) for maps in result.maps] == [((1, 4, *SHAPE), True), ((1, 4, *SHAPE), False)]
    two_sets = torch.cat([result.maps[0], 0 * result.maps[0]])
    again = tfpnp.reconstruct(stack, maps=[two_sets, result.maps[1]], **QUICK)
    assert again.map_sets.tolist() == [2, 0]
    assert tfpnp.reconstruct(KSPACE[0], **QUICK).maps is None


def test_double_precision_as_torchs_default_changes_nothing():
    expected = tfpnp.reconstruct(KSPACE[:, 32:64]).image
    torch.set_default_dtype(torch.float64)
    try:
        result = tfpnp.reconstruct(KSPACE[:, 32:64])
        assert result.maps.dtype == np.complex64
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(result.image, expected)
