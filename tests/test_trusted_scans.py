"""The predicted PSNR, warnings, error map and adaptation, through `reconstruct` and its command."""

import json

import h5py
import numpy as np
import pydicom
import pytest
from scans import every_other_line, simulate

import tfpnp
from tfpnp.denoisers import TotalVariation
from tfpnp.mri import adaptation
from tfpnp.trust.misfit import MisfitWarning
from tfpnp.tuning.controllers import Schedule

SHAPE = (96, 64)
FULL, TRUTH, MAPS = simulate(SHAPE, coils=6, noise=0.01)
KSPACE = every_other_line(FULL)
QUICK = {"denoiser": TotalVariation(steps=5), "policy": Schedule(8)}
ROWS, COLUMNS = (np.fft.fftshift(np.fft.fftfreq(side)) for side in SHAPE)
MOVED = np.random.default_rng(0).random(SHAPE[1]) < 0.4


def with_spike(kspace):
    spiked = kspace.copy()
    spiked[:, 20, np.flatnonzero(kspace[0, 20])[4]] += np.abs(kspace).max() / 2
    return spiked


def test_the_prediction_and_the_map_are_in_the_scans_units():
    result = tfpnp.reconstruct(1e-6 * KSPACE, uncertainty=True)
    inside = TRUTH > 0
    error = np.sqrt(np.mean((np.abs(result.image) - 1e-6 * TRUTH)[inside] ** 2))
    assert result.predicted_psnr == pytest.approx(20 * np.log10(1e-6 / error), abs=4)
    assert result.error_map.shape == SHAPE
    assert result.error_map.dtype == np.float32
    assert 0.6 < np.sqrt(np.mean(result.error_map[inside] ** 2)) / error < 1.6


def test_only_the_spiked_slice_of_a_stack_is_named():
    with pytest.warns(MisfitWarning, match="slice 2: .* a spike") as caught:
        result = tfpnp.reconstruct(np.stack([KSPACE, 0 * KSPACE, with_spike(KSPACE)]), **QUICK)
    assert [warning.filename for warning in caught] == [__file__]
    assert result.predicted_psnr[1] > result.predicted_psnr[0] > result.predicted_psnr[2]


@pytest.mark.parametrize("frequencies", [ROWS[:, None], COLUMNS], ids=["along", "across"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)], ids=["columns", "rows"])
def test_shifted_lines_are_named_as_motion(frequencies, axes):
    moved = KSPACE * np.exp(-2j * np.pi * frequencies * 2 * MOVED)
    with pytest.warns(MisfitWarning, match="motion"):
        tfpnp.reconstruct(moved.transpose(axes), **QUICK)


def test_motion_shows_with_one_coil_though_the_image_fits_the_measurements():
    kspace = simulate(SHAPE, coils=1, noise=0.01)[0]
    fitting = {"denoiser": TotalVariation(steps=5), "policy": Schedule(3, mu=0.01, eta=0.002)}
    tfpnp.reconstruct(kspace, **fitting)
    with pytest.warns(MisfitWarning, match="motion"):
        tfpnp.reconstruct(kspace * np.exp(-2j * np.pi * ROWS[:, None] * 2 * MOVED), **fitting)


def test_wrong_maps_are_named_but_an_unfinished_solve_is_not():
    tfpnp.reconstruct(KSPACE, maps=MAPS, denoiser="tv", policy=Schedule(1, mu=10, eta=0.3))
    with pytest.warns(MisfitWarning, match="wrong coil maps"):
        tfpnp.reconstruct(KSPACE, maps=MAPS[::-1], **QUICK)


def test_lines_of_mere_noise_are_named_as_a_wrong_mask():
    noise = 0.01 * np.random.default_rng(0).standard_normal((*FULL.shape, 2)) @ [1, 1j]
    with pytest.warns(MisfitWarning, match="wrong mask"):
        tfpnp.reconstruct(np.where(MOVED & (KSPACE == 0), noise, KSPACE), maps=MAPS, noise_std=0.01, **QUICK)


def test_the_command_prints_records_and_writes_them(run, capsys):
    np.save("scan.npy", with_spike(KSPACE))
    run("scan.npy", "-o", "image.h5", "--denoiser", "wavelet", "--save-error-map")
    printed = capsys.readouterr()
    with h5py.File("image.h5") as image, h5py.File("image_error.h5") as error:
        (record,) = json.loads(image["tfpnp"][()])["slices"]
        assert error["error"].shape == image["reconstruction"].shape
        assert 0 < error["error"][()].mean() < image["reconstruction"][()].mean()
    assert f"predicted PSNR {record['predicted_psnr']:.1f} dB" in printed.out
    assert "a spike" in record["misfit"]
    assert f"warning: scan.npy: {record['misfit']}" in printed.err


def test_an_error_map_is_a_dicom_series_of_its_own(run):
    np.save("scan.npy", KSPACE)
    run("scan.npy", "-o", "image.dcm", "--solver", "zero_filled", "--save-error-map")
    image, error = (pydicom.dcmread(name) for name in ("image.dcm", "image_error.dcm"))
    assert "error" in error.SeriesDescription
    assert image.SeriesNumber != error.SeriesNumber


def test_a_stack_adapts_once_and_all_slices_use_the_result(run, monkeypatch):
    sizes = []

    def adapt(solver, controller, problems):
        sizes.append(len(problems))
        return solver, Schedule(1)

    monkeypatch.setattr(adaptation, "adapt_denoiser", adapt)
    stack = np.stack([every_other_line(simulate((32, 32), coils=2)[0])] * 6)
    assert tfpnp.reconstruct(stack, adapt=True).iterations.tolist() == [1] * 6
    np.save("scan.npy", stack)
    run("scan.npy", "-o", "image.h5", "--adapt")
    with h5py.File("image.h5") as image:
        assert [record["iterations"] for record in json.loads(image["tfpnp"][()])["slices"]] == [1] * 6
    assert sizes == [4, 4]
