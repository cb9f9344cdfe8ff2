import numpy as np
import pytest
import pywt
import torch
from helpers import make_examples, matrix_of, random_complex, relative_error
from hypothesis import given
from hypothesis import strategies as st

from tfpnp.batches import to_device
from tfpnp.errors import InputError
from tfpnp.mri import masks
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.transforms.algebra import conjugate_gradients, dot
from tfpnp.transforms.fourier import fft, ifft
from tfpnp.transforms.wavelets import Wavelet

sides = st.integers(3, 21)


def test_a_central_spike_has_a_flat_spectrum_at_odd_sizes():
    spike = torch.zeros(5, 7, dtype=torch.complex64)
    spike[2, 3] = 1
    flat = torch.full_like(spike, 35**-0.5)
    assert relative_error(fft(spike), flat) < 1e-6
    assert relative_error(ifft(flat), spike) < 1e-6


@given(
    sides, sides, st.integers(0, 3), st.integers(1, 2), st.sampled_from(["points", "columns", "rows"]), st.booleans()
)
def test_adjoint_and_normal_maps(height, width, coils, sets, pattern, real):
    mask_shape = {"points": (height, width), "columns": (1, width), "rows": (height, 1)}[pattern]
    mask = (torch.rand(2, 1, *mask_shape) < 0.6).float()
    mask[..., 0, 0] = 1
    operator = CartesianOperator(mask, random_complex(2, sets, coils, height, width) if coils else None, real)
    x, y = random_complex(2, sets if coils else 1, height, width), random_complex(2, max(coils, 1), height, width)
    x = x.real.cfloat() if real else x
    assert operator.forward(x).shape == y.shape
    assert operator.adjoint(y).shape == x.shape
    gap = dot(operator.forward(x), y) - dot(x, operator.adjoint(y))
    assert gap.abs().max() < 1e-5 * x.norm() * y.norm()
    assert relative_error(operator.normal(x), operator.adjoint(operator.forward(x))) < 1e-5


@pytest.mark.parametrize("coils", [1, 3])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("shape", [(7, 6), (8, 5)])
def test_data_step_solves_the_normal_equations(coils, real, shape, device):
    problem = make_examples(1, shape, coils, real=real).problem
    matrix = matrix_of(problem.operator.forward, (1, *shape))
    centre, mu = random_complex(1, 1, *shape), 0.05
    gram, right = matrix.mH @ matrix, matrix.mH @ problem.measurements.flatten()
    if real:
        gram, right, centre = gram.real.cfloat(), right.real.cfloat(), centre.real.cfloat()
    expected = torch.linalg.solve(gram + mu * torch.eye(len(gram)), right + mu * centre.flatten())
    centre, weight = centre.to(device), torch.full((1, 1, 1, 1), mu, device=device)
    found = to_device(problem, device).data_step(centre, weight, start=0 * centre, steps=1 if coils == 1 else 40)
    assert relative_error(found.flatten(), expected) < 1e-4


def test_a_warm_start_at_the_solution_stays_there():
    problem = make_examples().problem
    centre, mu = random_complex(*problem.backprojection.shape), torch.full((2, 1, 1, 1), 0.05)
    exact = problem.data_step(centre, mu, start=centre, steps=60)
    assert relative_error(problem.data_step(centre, mu, start=exact, steps=1), exact) < 1e-5
    assert relative_error(problem.data_step(centre, mu, start=centre, steps=1), exact) > 1e-2


def test_conjugate_gradients_survive_zero_input_and_early_convergence():
    right = torch.stack([torch.zeros(6, dtype=torch.complex64), random_complex(6)]).requires_grad_()
    solution = conjugate_gradients(lambda x: x, right, 20)
    torch.view_as_real(solution).sum().backward()
    assert torch.equal(solution[0], right[0])
    assert relative_error(solution[1].detach(), right[1].detach()) < 1e-6
    assert right.grad.isfinite().all()


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("name", ["haar", "db2", "db4", "sym5", "coif2"])
def test_wavelets_agree_with_pywavelets(name):
    image = random_complex(32, 48)
    smooth, *levels = pywt.wavedec2(image.numpy(), name, "periodization", 3)
    expected = [smooth, *(band for rows, columns, diagonal in levels for band in (columns, rows, diagonal))]
    for found, band in zip(Wavelet(name, 3).analyse(image), expected, strict=True):
        assert relative_error(found, band) < 1e-5


@given(sides, sides, st.sampled_from(["haar", "db4"]), st.integers(1, 4))
def test_wavelets_are_orthonormal_and_their_gradient_is_the_inverse(height, width, name, levels):
    wavelet, image = Wavelet(name, levels), torch.randn(2, height, width, requires_grad=True)
    bands = wavelet.analyse(image)
    assert relative_error(wavelet.synthesise(bands, image.shape).detach(), image.detach()) < 1e-5
    others = [torch.randn_like(band) for band in bands]
    sum((a * b).sum() for a, b in zip(bands, others, strict=True)).backward()
    assert relative_error(image.grad, wavelet.synthesise(others, image.shape)) < 1e-5


@pytest.mark.parametrize("name", ["bior4.4", "nonsense"])
def test_wavelets_without_an_orthogonal_transform_are_refused(name):
    with pytest.raises(InputError, match="not an orthogonal wavelet"):
        Wavelet(name)


@given(st.sampled_from(["points", "lines", "radial"]), st.integers(64, 99), st.integers(64, 99), st.floats(1, 8))
def test_masks_reach_their_rate_and_hold_the_centre(name, height, width, acceleration):
    mask = masks.MASKS[name]((height, width), acceleration, np.random.default_rng(0))
    assert mask.shape == (height, width)
    assert mask[height // 2, width // 2]
    assert mask.mean() == pytest.approx(1 / acceleration, abs=0.02)


def test_line_masks_are_whole_columns(rng):
    assert np.flatnonzero(masks.equispaced((3, 17), 4, rng, centre=3)[0]).tolist() == [0, 4, 7, 8, 9, 12, 16]
    lines = masks.lines((40, 180), 4, rng, centre=21)
    assert (lines == lines[0]).all()
    assert lines[0, 80:101].all()
    assert lines[0].sum() == 45


def test_simulated_coils_have_unit_norm_and_differ(rng):
    maps = coil_maps((21, 30), 8, rng)
    assert relative_error(maps.abs().square().sum(0), torch.ones(21, 30)) < 1e-5
    assert torch.linalg.matrix_rank(maps.flatten(1), rtol=1e-2) == 8


@pytest.mark.parametrize("real", [False, True])
def test_the_normal_map_has_the_gradient_of_its_two_halves(real):
    operator = make_examples(real=real).problem.operator
    parts, weights = torch.randn(2, 1, 23, 18, 2, requires_grad=True), random_complex(2, 1, 23, 18)
    image = parts[..., 0] + 0j if real else torch.view_as_complex(parts)
    found, expected = (
        torch.autograd.grad(dot(weights, mapped).square().sum(), parts, retain_graph=True)[0]
        for mapped in (operator.normal(image), operator.adjoint(operator.forward(image)))
    )
    assert relative_error(found, expected) < 1e-5
