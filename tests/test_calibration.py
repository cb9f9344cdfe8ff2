import shutil
import subprocess

import numpy as np
import pytest
import torch
from scans import every_other_line, simulate, to_images, to_kspace, write_cfl

from tfpnp import ASSETS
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


def test_a_slice_of_noise_alone_gives_a_warning(rng):
    with pytest.warns(RuntimeWarning, match="no coil maps"):
        calibrated(rng.standard_normal((8, 48, 48, 2)) @ [1, 1j])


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


def test_signal_in_the_outer_samples_is_not_taken_for_noise(rng):
    problem, unit = calibrated(simulate((64, 64), 8, 0.001)[0] * masks.points((64, 64), 3, rng, centre=24))
    assert problem.noise_std.item() * unit == pytest.approx(0.001, rel=0.4)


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
