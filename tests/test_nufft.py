"""The non-uniform Fourier transform, and the operator around it."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import matrix_of, random_complex, relative_error
from hypothesis import given
from hypothesis import strategies as st
from scans import write_cfl
from shots import arms, direct_sum, spokes

from tfpnp import batches, check_operator
from tfpnp.mri.io.cfl import cfl_array
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.transforms.fourier import fft
from tfpnp.transforms.nufft import Nufft

SHAPE = (15, 12)


def along(*trajectories, shape=SHAPE):
    return NonCartesianOperator.along(torch.tensor(np.stack(trajectories) / shape).float(), shape)


@given(st.integers(4, 45), st.integers(4, 45))
def test_the_transform_and_its_adjoint_agree_with_the_direct_sum(height, width):
    frequencies, images = torch.rand(2, 3, 40, 2) - 0.5, random_complex(2, 2, height, width)
    transform = Nufft(frequencies, (height, width))
    samples = transform.forward(images)
    for image, path, found in zip(images.numpy(), frequencies.numpy(), samples, strict=True):
        assert relative_error(found, direct_sum(image, path * [height, width])) < 1e-3
    back = torch.vdot(transform.adjoint(samples).flatten(), images.flatten())
    assert back.item() == pytest.approx(samples.norm().item() ** 2, rel=1e-4)


def test_on_a_grid_it_is_the_cartesian_transform_with_weights_of_one():
    grid = np.stack(np.meshgrid(*(np.arange(side) - side // 2 for side in SHAPE), indexing="ij"), -1)
    operator, image = along(grid), random_complex(1, 1, *SHAPE)
    assert relative_error(operator.forward(image), operator.weigh(fft(image))) < 1e-3
    assert operator.density.numpy() == pytest.approx(1, abs=0.01)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
@pytest.mark.parametrize("shape", [(32, 32), (32, 24), (33, 33), (31, 24)])
def test_it_agrees_with_barts(tmp_path, shape):
    """BART's own gridding is 2e-3 from its direct sum. It misplaces odd sides, so those are padded for it."""
    even = [side + side % 2 for side in shape]
    image, frequencies = random_complex(*shape).numpy(), spokes(9, shape) / shape
    write_cfl(tmp_path / "image.cfl", np.pad(image, [(side % 2, 0) for side in shape]))
    write_cfl(tmp_path / "traj.cfl", np.pad(frequencies * even, [(0, 0), (0, 0), (0, 1)]).T)
    ours = Nufft(torch.tensor(frequencies[None]).float(), shape).forward(torch.tensor(image)[None, None])[0, 0]
    for option, scale, tolerance in (("-s", 1, 1e-3), ("-P", np.prod(even), 5e-3)):
        subprocess.run(["bart", "nufft", option, "traj", "image", "y"], cwd=tmp_path, check=True, capture_output=True)
        theirs = cfl_array(tmp_path / "y.cfl").whole().squeeze().T * np.sqrt(scale / np.prod(shape))
        assert relative_error(ours, theirs) < tolerance


@pytest.mark.parametrize("trajectory", [spokes(7, SHAPE), spokes(40, SHAPE, step=1), arms(3, SHAPE, 2, 1.5)])
def test_the_operator_is_normalised_and_its_toeplitz_form_is_exact(trajectory, rng):
    single = along(trajectory)
    assert 0.8 < torch.linalg.matrix_norm(matrix_of(single.forward, (1, *SHAPE)), 2) <= 1
    operator = replace(single, maps=coil_maps(SHAPE, 3, rng)[None, None])
    image = random_complex(1, 1, *SHAPE)
    assert check_operator(operator, operator.forward(image)) < 1e-4
    for one in (operator, operator.without(operator.spare(image, 0.3, torch.tensor([0])))):
        assert relative_error(one.normal(image), one.adjoint(one.forward(image))) < 2e-3


def test_samples_of_a_batch_have_their_own_trajectories_and_gradients():
    operator = along(spokes(8, SHAPE), spokes(8, SHAPE, first=8))
    images = random_complex(2, 1, *SHAPE).requires_grad_()
    second = batches.take(operator, slice(1, 2))
    assert relative_error(operator.forward(images)[1:].detach(), second.forward(images[1:]).detach()) < 1e-5
    (gradient,) = torch.autograd.grad(operator.forward(images).abs().square().sum() / 2, images)
    assert relative_error(gradient, operator.normal(images.detach())) < 2e-3


def test_whole_spokes_are_held_out_but_for_the_centre_and_one_long_arm_in_parts():
    image, seeds = random_complex(1, 1, *SHAPE), torch.tensor([3])
    held = along(spokes(40, SHAPE)).spare(image, 0.2, seeds)[0, 0]
    assert 3 <= held[:, 0].sum() <= 14
    assert (held[:, 0] == held[:, -1]).all()
    assert not held[:, 15].any()
    assert 0 < along(arms(1, SHAPE, 8)).spare(image, 0.2, seeds).float().mean() < 0.5
