"""Parallel-beam tomography: its projector, its inverse, and what users give it."""

import numpy as np
import pytest
import torch
from helpers import matrix_of, phantom, relative_error
from skimage.transform import radon

import tfpnp
from tfpnp.physics import Operator, ParallelBeam, Problem, estimate_axis
from tfpnp.physics.holdout import hold_out
from tfpnp.transforms import radon as shears
from tfpnp.transforms.fourier import blur
from tfpnp.tuning.shipped import shipped_policy

ANGLES = np.array([0, 45, 90, 135, 180, -17.3, 61.1, 203.9, 400.2])


def smooth_phantom(shape):
    return blur(phantom(shape)[None, None], 1.0).real


def blob(beam, row, column, width=2.5):
    """A Gaussian, and its sinogram by formula."""
    rows, columns = np.ogrid[: beam.shape[0], : beam.shape[1]]
    image = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * width**2))
    theta = np.deg2rad(beam.angles.numpy())
    centre = beam.axis + (column - beam.origin[1]) * np.cos(theta) + (beam.origin[0] - row) * np.sin(theta)
    sinogram = np.sqrt(2 * np.pi) * width * np.exp(-((np.arange(beam.bins)[:, None] - centre) ** 2) / (2 * width**2))
    return torch.from_numpy(image)[None, None], torch.from_numpy(sinogram)[None, None]


@pytest.mark.parametrize("geometry", [{}, {"bins": 31, "axis": 9.3}, {"bins": 90, "origin": (11.5, 30.2)}])
def test_a_blob_falls_where_the_formula_says(geometry):
    beam = ParallelBeam((33, 46), ANGLES, **geometry)
    image, sinogram = blob(beam, 12.2, 29)
    assert relative_error(beam.forward(image), sinogram) < 0.015


@pytest.mark.parametrize(("side", "circle"), [(45, False), (48, False), (48, True)])
def test_it_is_scikit_images_transform(side, circle):
    image = smooth_phantom((side, side)).double()
    offsets = torch.arange(side) - side // 2
    image *= offsets[:, None] ** 2 + offsets**2 < (side // 2 - 1) ** 2
    expected = radon(image[0, 0].numpy(), ANGLES, circle=circle)
    bins = len(expected)
    beam = ParallelBeam(side, ANGLES, bins=side if circle else None, axis=bins // 2, origin=(side // 2, side // 2))
    assert relative_error(beam.forward(image)[0, 0], expected) < 0.005


def test_the_adjoint_the_gradient_and_the_norm_are_exact(monkeypatch):
    beam = ParallelBeam((7, 10), ANGLES, bins=9, axis=2.7)
    matrix = matrix_of(beam.forward, (1, 7, 10))
    assert relative_error(matrix_of(beam.adjoint, (1, 9, len(ANGLES))), matrix.mH) < 1e-6
    images = torch.randn(3, 2, 7, 10, requires_grad=True)
    assert beam.norm(images).flatten().tolist() == pytest.approx([np.linalg.norm(matrix, 2)] * 3, rel=0.01)
    monkeypatch.setattr(shears, "CPU_BLOCK", 200)
    sinograms = beam.forward(images)
    assert relative_error(sinograms.flatten(2).detach(), images.detach().flatten(2) @ matrix.real.T) < 1e-6
    (gradient,) = torch.autograd.grad(sinograms.square().sum() / 2, images)
    assert relative_error(gradient, beam.normal(images.detach())) < 1e-6


@pytest.mark.parametrize(
    "angles", [90, np.arange(0, 360, 2), np.r_[0:60:0.5, 60:180:3], 111.246 * np.arange(89)], ids=range(4)
)
def test_filtered_backprojection_inverts_it_for_any_angles(angles):
    image = smooth_phantom((40, 40))
    beam = ParallelBeam(40, angles, bins=44, axis=23.4)  # The corners leave the detector.
    assert relative_error(beam.filtered_backprojection(beam.forward(image)), image) < 0.05


def test_a_window_takes_out_noise():
    beam = ParallelBeam(32, 40)
    noise = torch.randn(1, 1, beam.bins, 40)
    plain, windowed = (beam.filtered_backprojection(noise, cutoff).std() for cutoff in (None, 0.5))
    assert windowed < 0.3 * plain


def test_the_preconditioned_data_step_gets_further_with_half_the_projections():
    beam, image = ParallelBeam(64, 48), phantom((64, 64))[None, None]
    centre = blur(image, 2.0).real
    given = (beam.normal(image), centre, 1e-3 * beam.norm(image) ** 2)
    exact = Operator.solve(beam, *given, start=centre, steps=80)
    plain, own = (kind.solve(beam, *given, start=centre, steps=6) for kind in (Operator, ParallelBeam))
    assert relative_error(own, exact) < 0.7 * relative_error(plain, exact)
    assert relative_error(beam.solve(*given, start=centre, steps=60), exact) < 1e-3


def test_the_axis_is_found():
    beam = ParallelBeam(32, 20, bins=60, axis=25.3)
    sinogram = beam.forward(blob(beam, 9, 20)[0])
    assert estimate_axis(sinogram.numpy(), 20) == pytest.approx(25.3, abs=0.01)
    with pytest.raises(ValueError, match="positive"):
        estimate_axis(0 * sinogram, 20)


def test_whole_views_are_held_out():
    beam = ParallelBeam(16, 4)
    problem = Problem.normalised(beam, beam.forward(torch.rand(5, 1, 16, 16)), 0.1, real=True)
    held = hold_out(problem, 0.1, torch.arange(5))
    assert held.count.tolist() == [beam.bins] * 5


def test_radians_are_taken_only_when_named():
    radians = np.linspace(0, 2 * np.pi, 7)
    assert ParallelBeam(8, radians, unit="radians").angles.tolist() == pytest.approx(np.linspace(0, 360, 7))
    assert ParallelBeam(8, radians, unit="degrees").angles.tolist() == pytest.approx(radians)
    with pytest.raises(ValueError, match="unit='radians'"):
        ParallelBeam(8, radians)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": (1, 1, 8, 8)}, "shape must be"),
        ({"angles": 0}, "at least one view"),
        ({"angles": []}, "angles must be"),
        ({"angles": [0, np.nan]}, "finite"),
        ({"bins": 7.5}, "bins must be"),
        ({"axis": -3}, "axis must be a bin"),
        ({"origin": (4, 9)}, "origin must be"),
        ({"origin": (4,)}, "origin must be"),
        ({"unit": "deg"}, "unknown unit"),
    ],
)
def test_a_bad_geometry_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        ParallelBeam(**{"shape": 8, "angles": 5} | changes)


@pytest.mark.parametrize(
    ("shape", "advice"), [((1, 1, 5, 12), "transpose"), ((1, 1, 8, 5), "bins="), ((12, 5), "missing axes")]
)
def test_a_sinogram_that_does_not_fit_is_refused_with_advice(shape, advice):
    with pytest.raises(ValueError, match=rf"must be \(batch, 1, 12 bins, 5 views\).*{advice}"):
        tfpnp.solve(np.ones(shape), ParallelBeam(8, 5), 0.1)


def test_the_default_policy_beats_filtered_backprojection_and_stops_by_itself():
    image, beam = phantom((48, 48))[None, None], ParallelBeam(48, 14, bins=60, axis=27.5)
    sinogram = (beam.forward(image) + 0.8 * torch.randn(1, 1, 60, 14)).double().numpy()
    result = tfpnp.solve(sinogram, beam, 0.8, "positive")
    assert (result.image.dtype, result.diverged) == (np.float64, False)
    assert result.iterations < shipped_policy("admm", modality="ct", domain="positive").max_iterations
    classical = beam.filtered_backprojection(sinogram).clamp_min(0)
    assert relative_error(result.image, image) < 0.5 * relative_error(classical, image)
