"""Laws for any operator, its checker, and `tfpnp.solve`."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import matrix_of, phantom, relative_error
from scipy import ndimage
from torch.fft import fft2, fftshift, ifft2, ifftshift

import tfpnp
from tfpnp import batches
from tfpnp.denoisers import TotalVariation
from tfpnp.physics import Blur, Holes, Operator, Problem
from tfpnp.physics.blur import gaussian_kernel, motion_kernel
from tfpnp.physics.holdout import hold_out
from tfpnp.physics.noise import noise_bound
from tfpnp.solvers import SOLVERS, make_solver
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.loop import solve

SHAPE = (30, 24)
IMAGES = torch.stack([phantom(SHAPE, seed) for seed in range(3)])[:, None]
KERNEL = torch.tensor([[0.0, 1, 0], [3, 4, 0], [0, 1, 1]]) / 10
KEPT = torch.rand(1, 1, *SHAPE, generator=torch.Generator().manual_seed(0)) < 0.6
MATRIX = torch.randn(500, IMAGES[0].numel(), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
QUICK = {"denoiser": TotalVariation(steps=5), "policy": Schedule(8)}


@dataclass(frozen=True)
class Convolution(Operator):
    """Its kernel has as many rows as the batch has samples, and it does not say that the batch shares it."""

    kernel: torch.Tensor

    def forward(self, image):
        return F.conv2d(image, self.kernel[None, None], padding=1)

    def adjoint(self, measurements):
        return F.conv_transpose2d(measurements, self.kernel[None, None], padding=1)


class Declared(Convolution):
    per_sample = ()


def pair(operator, gain=1.0):
    return lambda x: gain * operator.forward(x), lambda y: gain * operator.adjoint(y)


PAIRS = {
    "convolution": pair(Convolution(KERNEL)),
    "rank 3": (lambda x: (KEPT * x).flatten(2), lambda y: KEPT * y.unflatten(2, SHAPE)),
    "double matrix": (lambda x: x.double().flatten(1) @ MATRIX.T, lambda y: (y @ MATRIX).view(-1, 1, *SHAPE)),
    "fourier": (lambda x: KEPT * fft2(x), lambda y: ifft2(KEPT * y, norm="forward")),
    "numpy": (lambda x: torch.from_numpy(x.numpy().cumsum(2)), lambda y: y.flip(2).cumsum(2).flip(2)),
}


def psnr(image):
    return -10 * (image - IMAGES).abs().square().mean((1, 2, 3)).log10().numpy()


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_blur_is_scipys_convolution_and_its_closed_forms_are_right(stride, rng):
    kernel, image = motion_kernel(1.0, rng), torch.randn(1, 1, 12, 6)
    operator = Blur.of(2 * kernel, (12, 6), stride)
    expected = ndimage.convolve(image[0, 0], 2 * kernel, mode="wrap")[::stride, ::stride]
    assert relative_error(operator.forward(image)[0, 0], expected) < 1e-5
    assert tfpnp.check_operator(operator, operator.forward(image)) < 1e-5
    matrix = matrix_of(operator.forward, (1, 12, 6))
    assert operator.norm(image).item() == pytest.approx(torch.linalg.matrix_norm(matrix, 2).item(), rel=1e-4)
    given = (operator.normal(image), torch.randn_like(image), torch.tensor(0.05))
    iterated = Operator.solve(operator, *given, start=image, steps=60)
    assert relative_error(operator.solve(*given, start=image, steps=0), iterated) < 1e-3


def test_kernels_have_the_width_asked_for(rng):
    for kernel in (gaussian_kernel(2.0), motion_kernel(2.0, rng)):
        offsets = torch.arange(len(kernel)) - len(kernel) // 2
        assert kernel.sum() == pytest.approx(1, abs=1e-5)
        assert ((offsets[:, None] ** 2 + offsets**2) * kernel).sum() / 2 == pytest.approx(4, rel=0.06)


@pytest.mark.parametrize("name", PAIRS)
def test_the_result_depends_on_neither_the_operators_scale_nor_the_batch(name):
    forward, adjoint = PAIRS[name]
    noise_std = 0.003 * float(forward(IMAGES).abs().square().mean().sqrt())
    y = forward(IMAGES) + noise_std * torch.randn_like(forward(IMAGES))
    plain = tfpnp.solve(y, (forward, adjoint), noise_std, **QUICK)
    first = tfpnp.solve(y, (forward, adjoint), noise_std, solver="zero_filled")
    assert (psnr(plain.image) > psnr(first.image) + 0.3).all()
    assert plain.image.dtype == adjoint(y).dtype
    for gain in (0.05, 40):
        scaled = pair(SimpleNamespace(forward=forward, adjoint=adjoint), gain)
        found = tfpnp.solve(gain * y, scaled, gain * noise_std, **QUICK)
        assert psnr(found.image) == pytest.approx(psnr(plain.image), abs=0.02)
    alone = tfpnp.solve(y[1:2], (forward, adjoint), noise_std, **QUICK)
    assert relative_error(alone.image, plain.image[1:2]) < 1e-3
    assert (alone.iterations, alone.noise_std) == (8, pytest.approx(noise_std))


class Staggered(Controller):
    max_iterations = 6

    def decide(self, solver, progress, iteration):
        return progress.iterations > 2 * progress.position, {}


@pytest.mark.parametrize(
    "operator", [Convolution(KERNEL), Declared(KERNEL), pair(Holes((torch.rand(IMAGES.shape) < 0.6).float()))]
)
def test_samples_that_stop_leave_the_others_their_operator(operator, smoothing):
    y = (operator[0] if isinstance(operator, tuple) else operator.forward)(IMAGES)
    staggered = tfpnp.solve(y, operator, 0.01, denoiser=smoothing, policy=Staggered())
    assert staggered.iterations.tolist() == [1, 3, 5]
    together = tfpnp.solve(y, operator, 0.01, denoiser=smoothing, policy=Schedule(5))
    assert relative_error(staggered.image[2], together.image[2]) < 1e-5


def test_only_operators_of_one_class_with_the_same_shared_tensors_are_joined():
    class Other(Declared): ...

    operators = [Declared(KERNEL), Other(KERNEL), Declared(2 * KERNEL), Declared(KERNEL)]
    assert batches.group_by_layout(operators) == [[0, 3], [1], [2]]


def test_operators_that_declare_nothing_still_share_a_batch_and_a_gradient():
    operators = [Convolution(KERNEL), Convolution(KERNEL.T)]
    singles = [Problem.normalised(one, one.forward(IMAGES[:1]), 0.01, real=True) for one in operators]
    joined, image = batches.join([*singles, singles[1]]), IMAGES.cfloat().requires_grad_()
    expected = torch.cat([singles[min(i, 1)].gradient(image[i : i + 1]) for i in range(3)])
    assert relative_error(joined.gradient(image).detach(), expected.detach()) < 1e-6
    (slope,) = torch.autograd.grad((joined.operator.forward(image) - joined.measurements).square().sum() / 2, image)
    assert relative_error(slope, expected.detach()) < 1e-4


@pytest.mark.parametrize("gain", [0.2, 3.0])
def test_a_gradient_method_takes_any_norm(gain, smoothing):
    operator = Convolution(gain * KERNEL)
    result = tfpnp.solve(operator.forward(IMAGES), operator, 0.001, solver="pgd", denoiser=smoothing)
    assert not result.diverged.any()
    assert psnr(result.image).min() > 30


def test_one_large_eigenvalue_is_not_taken_for_divergence(smoothing):
    matrix = (MATRIX > 0).float()
    operator = (lambda x: x.flatten(1) @ matrix.T, lambda y: (y @ matrix).view(-1, 1, *SHAPE))
    signed = IMAGES - IMAGES.mean((2, 3), keepdim=True)
    assert not tfpnp.solve(operator[0](signed), operator, 0.0, denoiser=smoothing).diverged.any()


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        ((fft2, ifft2), "adjoint is wrong: it is 0.001389 times"),
        ((Convolution(KERNEL).forward,) * 2, "adjoint is wrong.*conjugate transpose"),
        ((lambda x: KEPT * x, lambda y: y), "adjoint is wrong"),
        ((lambda x: x + 1, lambda y: y), "forward map is not linear"),
        ((fftshift, ifftshift), "mixes the samples"),
        ((lambda x: x, lambda y: y[:, 0]), r"must return images of shape \(batch, 1, H, W\)"),
        ((lambda x: x, lambda y: y @ MATRIX), "adjoint map failed"),
        ((lambda x: 0 * x, lambda y: 0 * y), "measures nothing"),
    ],
)
def test_a_faulty_operator_is_refused_with_the_cause(operator, message):
    with pytest.raises(ValueError, match=message):
        tfpnp.solve(operator[0](IMAGES), operator, 0.01)


def test_a_slightly_wrong_adjoint_gets_a_warning():
    with pytest.warns(RuntimeWarning, match="inexact"):
        error = tfpnp.check_operator((lambda x: x, lambda y: y + 0.02 * y.flip(2)), IMAGES)
    assert 0.01 < error < 0.04


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"measurements": IMAGES * torch.nan}, "NaN"),
        ({"operator": KERNEL}, "operator must be"),
        ({"noise_std": [0.1, 0.1]}, "2 values"),
        ({"noise_std": -1}, "negative"),
        ({"domain": "happy"}, "unknown domain"),
        ({"domain": "complex"}, "cannot be complex"),
        ({"measurements": IMAGES[..., :8, :8], "noise_std": None}, "give noise_std"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        tfpnp.solve(**{"measurements": IMAGES, "operator": Convolution(KERNEL), "noise_std": 0.01} | changes)


def test_domains_hold_in_the_users_units():
    y, operator = (4 * IMAGES - 1).numpy(), Holes(torch.ones(1, 1, *SHAPE))
    ends = {}
    for domain in (None, "positive", "unit"):
        image = tfpnp.solve(y, operator, 0.01, domain, **QUICK).image
        ends[domain] = (image.min(), image.max())
    assert np.allclose(list(ends.values()), [(-1, 3), (0, 3), (0, 1)], atol=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_network_that_knows_only_positive_images_denoises_signed_ones(sign):
    image = (sign * phantom((48, 48)) - 0.3)[None, None]
    noisy = image + 0.05 * torch.randn_like(image)
    problem = Problem.normalised(Holes(torch.ones_like(image)), noisy, 0.05, domain="real")
    denoised = make_solver("admm", "unet").denoise(problem, noisy.cfloat(), torch.full((1, 1, 1, 1), 0.05))
    assert (denoised - image).norm() < 0.6 * (noisy - image).norm()


def test_noise_about_black_is_not_taken_for_a_signed_image():
    noisy = phantom((48, 48))[None, None] + 0.05 * torch.randn(1, 1, 48, 48)
    problems = (Problem.normalised(Holes(torch.ones_like(noisy)), noisy, 0.05, domain=d) for d in ("real", "positive"))
    solver = make_solver("admm", "unet")
    signed, positive = (solver.denoise(one, noisy.cfloat(), torch.full((1, 1, 1, 1), 0.05)).real for one in problems)
    assert torch.equal(signed.clamp_min(0), positive)


def test_a_deepinverse_physics_is_known_by_its_methods():
    forward, adjoint = PAIRS["convolution"]
    images = [
        tfpnp.solve(forward(IMAGES), operator, 0.01, **QUICK).image
        for operator in (SimpleNamespace(A=forward, A_adjoint=adjoint), (forward, adjoint))
    ]
    assert torch.equal(*images)


@pytest.mark.parametrize("noise_std", [0.01, 0.05])
def test_the_noise_level_is_found(noise_std):
    operator = Blur.of(7 * gaussian_kernel(1.2), SHAPE)
    y = operator.forward(IMAGES) + 7 * noise_std * torch.randn_like(IMAGES)
    found, told = (tfpnp.solve(y, operator, level, **QUICK) for level in (None, 7 * noise_std))
    problem = Problem.normalised(operator, y, 7 * noise_std, real=True)
    assert (noise_bound(problem) / problem.noise_std).flatten().tolist() == pytest.approx([1] * 3, rel=0.25)
    assert psnr(found.image).mean() > psnr(told.image).mean() - 0.5


def test_detail_that_looks_like_noise_does_not_set_the_level():
    forward, adjoint = PAIRS["double matrix"]
    spikes = (torch.rand(1, 1, *SHAPE) < 0.03).double()
    options = {"solver": "fista", "denoiser": "soft_threshold", "policy": Schedule(100)}
    result = tfpnp.solve(forward(spikes), (forward, adjoint), **options)
    assert relative_error(result.image, spikes) < 0.1


def test_held_out_measurements_do_not_reach_the_solver(smoothing):
    problem = Problem.normalised(Holes(KEPT.float()), KEPT * IMAGES, 0.01, real=True)
    held = hold_out(problem, 0.2)
    assert held.count[0] / KEPT.sum() == pytest.approx(0.2, abs=0.05)
    spoiled = hold_out(replace(problem, measurements=problem.measurements + held.mask), 0.2)
    first, second = (solve(make_solver("admm", smoothing), one.kept, Schedule(2)).image for one in (held, spoiled))
    assert torch.equal(first, second)
    assert (spoiled.error(second) > held.error(first) + 0.5).all()


@dataclass(frozen=True)
class Huber(Problem):
    """Robust to outliers, for an operator that keeps every pixel."""

    least_squares = False

    def gradient(self, image):
        return (image.real - self.measurements).clamp(-0.02, 0.02).cfloat()

    def data_step(self, centre, mu, *, start, steps):
        return centre - ((centre.real - self.measurements) / (1 + mu)).clamp(-0.02 / mu, 0.02 / mu)


def test_another_data_term_runs_on_every_solver_that_can_take_it():
    y, whole = IMAGES + (torch.rand(IMAGES.shape) < 0.05), Holes(torch.ones(1, 1, *SHAPE))
    scores, schedule = {}, Schedule(40, mu=0.2, eta=0.08)
    for kind in (Problem, Huber):
        problem = kind.normalised(whole, y, 0.01, real=True)
        scores[kind] = psnr(solve(make_solver("admm", "tv"), problem, schedule).image * problem.scale).mean()
    assert scores[Huber] > scores[Problem] + 5
    for name in (name for name, solver in SOLVERS.items() if solver.needs_least_squares):
        with pytest.raises(ValueError, match="needs a least-squares data term"):
            solve(make_solver(name, "tv"), problem, Schedule(1))
