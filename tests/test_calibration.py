import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import phantom, relative_error
from scans import every_other_line, simulate, to_images, to_kspace, write_cfl
from scipy import ndimage

import tfpnp
from tfpnp import ASSETS, batches
from tfpnp.data.files import image_items
from tfpnp.mri import masks
from tfpnp.mri.calibration.block import find_block
from tfpnp.mri.calibration.checks import measure
from tfpnp.mri.calibration.noise import estimate_covariance
from tfpnp.mri.calibration.pipeline import calibrate
from tfpnp.mri.io.cfl import cfl_array
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.random import complex_noise

CPU = torch.device("cpu")


def calibrated(kspace, device=CPU, **known):
    measured, unit = measure(kspace, device, **known)
    (result,) = calibrate(measured)
    return result.problem, unit * result.problem.scale.item()


def maps_in_own_coils(kspace, device=CPU):
    """Estimated maps, taken back from the virtual coils by the mixing that the measurements went through."""
    problem, _ = calibrated(kspace, device)
    virtual, maps = problem.measurements[0].flatten(1).cpu().numpy(), problem.operator.maps[0, 0].cpu().numpy()
    back = np.linalg.lstsq(virtual.T, kspace.reshape(len(kspace), -1).T, rcond=None)[0].T
    maps = np.einsum("cv,vhw->chw", back, maps)
    return maps / (np.linalg.norm(maps, axis=0) + 1e-20)


def agreement(a, b, inside):
    return np.abs((a.conj() * b).sum(0))[inside]


@pytest.mark.parametrize(("shape", "centre"), [((48, 48), 10), ((47, 53), 20), ((90, 71), 16)])
def test_maps_match_the_true_ones_up_to_phase(shape, centre, device):
    kspace, truth, maps = simulate(shape, 8)
    assert agreement(maps_in_own_coils(every_other_line(kspace, centre), device), maps, truth > 0).min() > 0.99


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_maps_match_barts(tmp_path):
    kspace, truth, _ = simulate((64, 57), 8)
    write_cfl(tmp_path / "k.cfl", kspace.transpose(1, 2, 0)[None])
    subprocess.run(["bart", "ecalib", "-m1", "k", "maps"], cwd=tmp_path, check=True, capture_output=True)
    barts = cfl_array(tmp_path / "maps.cfl").whole().squeeze().transpose(2, 0, 1)
    assert agreement(maps_in_own_coils(kspace), barts, truth > 0).min() > 0.995


@pytest.mark.parametrize("first_coil", [0.0, np.linspace(-1, 1, 32)])
def test_map_phase_is_smooth_when_the_first_coil_is_dead_or_crosses_zero(first_coil):
    kspace, truth, _ = simulate((32, 32), 4, noise=0)
    kspace[0] = to_kspace(to_images(kspace[0]) * first_coil)
    maps = calibrated(kspace)[0].operator.maps[0, 0].numpy()
    assert np.allclose(np.linalg.norm(maps, axis=0)[truth > 0], 1, atol=1e-4)
    for axis in (1, 2):
        turn = np.angle((maps.conj() * np.roll(maps, 1, axis)).sum(0))
        assert np.abs(turn[truth > 0]).max() < 0.3


def poles(image, inside):
    """How many squares of four pixels the phase winds around."""
    corners = [np.roll(image, shift, (0, 1)) for shift in ((0, 0), (0, 1), (1, 1), (1, 0))]
    winding = sum(np.angle(a * b.conj()) for a, b in zip(corners, corners[1:] + corners[:1], strict=True))
    return int((np.abs(winding) > np.pi)[inside].sum())


def test_the_phase_has_no_pole_where_the_strongest_component_is_blind():
    rows, columns = np.meshgrid(*[np.linspace(-1, 1, 48)] * 2, indexing="ij")
    maps = np.stack([3 * (rows + 1j * columns), np.ones_like(rows), 0.3 * rows, 0.3j * columns**2])
    truth = phantom((48, 48)).numpy()
    problem, _ = calibrated(to_kspace(truth * maps), noise=1e-3)
    inside = ndimage.binary_erosion(truth > 0, iterations=2)
    assert poles(to_images(problem.measurements[0, 0].numpy()), inside) == 1
    assert poles(problem.backprojection[0, 0].numpy(), inside) == 0


@pytest.mark.parametrize("noise", [0.003, 0.1, 0.3, 0.6])
def test_the_support_holds_all_tissue_at_any_noise_level(noise):
    kspace, truth, _ = simulate((64, 56), 8, noise)
    assert calibrated(every_other_line(kspace))[0].support[0, 0].numpy()[truth > 0].all()


@pytest.mark.parametrize(("width", "sets"), [(64, 1), (46, 2)])
def test_a_fold_of_a_single_pixel_gets_two_map_sets(width, sets):
    images = to_images(simulate((64, 64), 8)[0])  # The object is 48 pixels wide.
    folded = np.zeros((8, 64, width), complex)
    np.add.at(folded, (..., (np.arange(64) - (64 - width) // 2) % width), images)
    assert calibrated(every_other_line(to_kspace(folded), 18))[0].operator.maps.shape[1] == sets


def test_slices_with_one_and_two_sets_keep_their_order_in_a_batch():
    wide = to_images(simulate((48, 64), 4)[0])
    folded = np.zeros((4, 48, 40), complex)
    np.add.at(folded, (..., (np.arange(64) - 12) % 40), wide)
    slices = [simulate((48, 40), 4)[0], to_kspace(folded), simulate((48, 40), 4, seed=1)[0]]
    measured = [measure(kspace, CPU)[0] for kspace in slices]
    together = calibrate(replace(batches.join(measured), mask=measured[0].mask))
    assert [one.problem.operator.maps.shape[1] for one in together] == [1, 2, 1]
    for found, one in zip(together, measured, strict=True):
        assert relative_error(found.problem.backprojection, calibrate(one)[0].problem.backprojection) < 1e-2


@pytest.mark.parametrize(("reach", "fewest", "most"), [(0.2, 17, 20), (3.0, 12, 12)])
def test_as_many_virtual_coils_are_kept_as_hold_signal(reach, fewest, most, rng):
    rows, columns = np.meshgrid(*[np.linspace(-1, 1, 32)] * 2, indexing="ij")
    places = [(y, x) for y in np.linspace(-0.7, 0.7, 5) for x in np.linspace(-0.6, 0.6, 4)]
    maps = np.stack([np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * reach**2)) for y, x in places])
    kspace = to_kspace(phantom((32, 32)).numpy() * maps) + 0.002 * complex_noise(maps.shape, rng).numpy()
    assert fewest <= calibrated(every_other_line(kspace))[0].measurements.shape[1] <= most


@pytest.mark.parametrize("coils", [1, 2, 8])
@pytest.mark.parametrize("name", ["points", "equispaced"])
def test_a_slice_of_noise_alone_gives_a_faint_image_and_does_not_diverge(coils, name, rng):
    kspace = complex_noise((coils, 48, 48), rng).numpy() * masks.MASKS[name]((48, 48), 3, rng, centre=14)
    result = tfpnp.reconstruct(kspace)
    assert not result.diverged
    assert result.noise_std == pytest.approx(1, rel=0.2)
    assert np.linalg.norm(result.image) < 0.7 * np.linalg.norm(kspace)


@pytest.mark.parametrize("width", [32, 33])
def test_the_block_is_the_fully_sampled_centre_only(width, rng):
    rows, columns = find_block(masks.equispaced((41, width), 4, rng, centre=7))
    assert (rows, columns) == (slice(0, 41), slice(12, 21))
    assert find_block(masks.equispaced((41, width), 2, rng, centre=1)) is None


@pytest.mark.parametrize("coils", [1, 8])
@pytest.mark.parametrize("name", ["points", "lines"])
@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_the_noise_estimate_is_close_to_the_known_level(coils, name, noise, rng):
    (item,) = image_items(ASSETS / "images/test/head_sagittal.png", "", "", 192)
    kspace = (
        to_kspace(item.image * coil_maps((192, 192), coils, rng))
        + noise * complex_noise((coils, 192, 192), rng).numpy()
    )
    problem, unit = calibrated(kspace * masks.MASKS[name]((192, 192), 3, rng, centre=20))
    assert problem.noise_std.item() * unit == pytest.approx(noise, rel=0.2)


def noise_estimate(kspace):
    problem, unit = calibrated(kspace)
    return problem.noise_std.item() * unit


@pytest.mark.parametrize("coils", [2, 3, 8])
def test_signal_in_the_outer_samples_is_not_taken_for_noise(coils, rng):
    kspace = simulate((64, 64), coils, 0.001)[0] * masks.points((64, 64), 3, rng, centre=24)
    assert noise_estimate(kspace) == pytest.approx(0.001, rel=0.4)


def test_a_bright_spot_in_one_coil_is_not_taken_for_noise(rng):
    image = 0.02 * complex_noise((128, 128), rng).numpy() + phantom((128, 128)).numpy()
    image[60:66, 40:46] += 2 * complex_noise((6, 6), rng).numpy()  # Five times the noise all over k-space.
    assert 0.02 < noise_estimate(to_kspace(image[None]) * masks.points((128, 128), 3, rng)) < 0.04


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("name", ["points", "lines"])
def test_filtered_corners_do_not_hide_the_noise(coils, name, rng):
    fermi = 1 / (1 + np.exp((np.hypot(*np.ogrid[-1:1:96j, -1:1:96j]) - 1) / 0.03))
    kspace = simulate((96, 96), coils, 0.03)[0] * fermi * masks.MASKS[name]((96, 96), 3, rng, centre=20)
    assert noise_estimate(kspace) == pytest.approx(0.03, rel=0.3)


@pytest.mark.parametrize("extra", [1, 1e-2, 2e-3, 1e-4])
def test_a_copied_or_faint_coil_does_not_pass_for_a_quiet_scan(extra):
    kspace = simulate((64, 64), 5, 0.02)[0]
    kspace[4] = kspace[0] if extra == 1 else extra * kspace[4]
    assert noise_estimate(every_other_line(kspace)) == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize("name", ["points", "lines"])
def test_one_very_noisy_coil_is_weighted_down(name, rng):
    levels = np.array([0.2, *[0.02] * 7])
    kspace = simulate((96, 96), 8, 0)[0] + levels[:, None, None] * complex_noise((8, 96, 96), rng).numpy()
    measured, unit = measure(kspace * masks.MASKS[name]((96, 96), 3, rng, centre=20), CPU)
    found = estimate_covariance(measured.kspace, measured.mask, measured.kspace[..., 38:58, 38:58])[0] * unit**2
    assert (found.diagonal().real / 2).sqrt().numpy() == pytest.approx(levels, rel=0.25)


def test_correlated_noise_is_found_and_whitened(rng):
    colouring = 0.03 * (np.eye(6) + 0.25 * (rng.standard_normal((6, 6, 2)) @ [1, 1j]))
    noise = np.einsum("cd,dhw->chw", colouring, rng.standard_normal((6, 96, 96, 2)) @ [1, 1j])
    covariance = 2 * colouring @ colouring.conj().T
    measured, unit = measure(simulate((96, 96), 6, 0)[0] + noise, CPU)
    found = estimate_covariance(measured.kspace, measured.mask, measured.kspace[..., 36:60, 36:60])[0] * unit**2
    assert np.linalg.norm(found.numpy() - covariance) < 0.2 * np.linalg.norm(covariance)

    problem, _ = calibrated(noise, noise=covariance, maps=np.ones(noise.shape))
    white = np.cov(problem.measurements[0].flatten(1)) / (2 * problem.noise_std.item() ** 2)
    assert np.abs(white - np.eye(6)).max() < 0.05
