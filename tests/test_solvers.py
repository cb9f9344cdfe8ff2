"""Laws for every registered solver, and the loop that drives them."""

from dataclasses import replace

import pytest
import torch
from helpers import SmoothingDenoiser, make_examples, relative_error

from tfpnp import batches
from tfpnp.denoisers import TotalVariation, load_denoiser
from tfpnp.errors import InputError
from tfpnp.physics.problem import Problem
from tfpnp.solvers import SOLVERS, make_solver
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.progress import advance, begin


@pytest.fixture(params=SOLVERS)
def solver(request, smoothing):
    return make_solver(request.param, smoothing)


def examples_for(solver, **options):
    return make_examples(coils=1 if solver.needs_conditions else 3, **options)


def test_a_batch_gives_what_its_samples_give_alone(solver, device):
    problem = examples_for(solver).problem
    together = solve(solver, batches.to_device(problem, device), Schedule(3)).image
    alone = torch.cat([solve(solver, one, Schedule(3)).image for one in batches.split(problem, 2)])
    assert relative_error(together, alone) < 1e-3


def test_zero_in_gives_zero_out(solver):
    solution = solve(solver, examples_for(solver, gain=0.0).problem, Schedule(3))
    assert solution.image.abs().max() < 1e-3
    assert not solution.diverged.any()


@pytest.mark.parametrize("gain", [1e-12, 1e12])
def test_scaling_the_data_only_scales_the_image(solver, gain):
    plain, scaled = (examples_for(solver, gain=g).problem for g in (1.0, gain))
    found, expected = (solve(solver, p, Schedule(3)).image * p.scale for p in (scaled, plain))
    assert relative_error(found / gain, expected) < 1e-3


def test_every_parameter_has_a_finite_gradient(solver):
    if not solver.parameters:
        pytest.skip("no parameters")
    examples, actions = examples_for(solver), Actions(solver.parameters, 3)
    action = (0.99 * actions.default(examples.problem)).requires_grad_()
    progress = advance(solver, begin(solver, examples.problem), actions.decode(action), 3)
    examples.psnr(solver.image(progress.state)).sum().backward()
    assert action.grad.isfinite().all()
    for slopes in action.grad.view(2, 3, -1).split([p.size for p in solver.parameters], 2):
        assert slopes.abs().max() > 0


def test_steps_leave_their_inputs_alone(solver):
    progress = advance(solver, begin(solver, examples_for(solver).problem), {}, 1)
    copy = batches.map_tensors(torch.clone, progress)
    advance(solver, progress, {}, 1)
    batches.map_tensors(lambda a, b: torch.testing.assert_close(a, b, rtol=0, atol=0), progress, copy)


def test_iterations_never_read_a_value_back_from_the_device(solver, tiny_denoiser):
    """Meta tensors have no values, so any wait for one raises."""
    solver = type(solver)(load_denoiser(tiny_denoiser), cg_steps=2)
    problem = batches.to_device(examples_for(solver).problem, torch.device("meta"))
    assert solver.image(advance(solver, begin(solver, problem), {}, 1).state).shape == (2, 1, 23, 18)


@pytest.mark.parametrize("real", [False, True])
def test_the_defaults_improve_on_zero_filling(solver, real):
    if not solver.iterations:
        pytest.skip("is zero-filling")
    examples = examples_for(solver, count=1, shape=(37, 32), noise=0.004, acceleration=2, real=real)
    solver = type(solver)(TotalVariation(steps=5))
    if solver.needs_conditions and not solver.denoiser_calls:
        solver.wavelet = HAAR  # The phantom is piecewise constant.
    image = solve(solver, examples.problem, Schedule(min(solver.iterations, 12))).image
    assert examples.psnr(image) > examples.psnr(examples.problem.zero_filled) + 1
    assert not real or (image.real.min() >= 0 and not image.imag.any())


def test_single_coil_solvers_refuse_several_coils(smoothing):
    with pytest.raises(InputError, match="takes one coil, but the data have 3"):
        solve(make_solver("vdamp", smoothing), make_examples().problem, Schedule(1))


class Counting(SmoothingDenoiser):
    images = 0

    def __call__(self, image, noise):
        self.images += len(image)
        return super().__call__(image, noise)


class StopByPosition(Controller):
    max_iterations = 9

    def decide(self, solver, progress, iteration):
        return progress.iterations > 2 * progress.position, {"mu": torch.ones(len(progress), 1, 1)}


def test_finished_samples_cost_nothing_more_and_keep_their_image():
    solver, problem = make_solver("admm", Counting()), make_examples(3).problem
    solution = solve(solver, problem, StopByPosition())
    assert solution.iterations.tolist() == [1, 3, 5]
    assert solver.denoiser.images == 9
    assert solution.parameters["mu"].isfinite().sum((1, 2)).tolist() == [1, 3, 5]
    assert relative_error(solution.image[1], solve(solver, problem, Schedule(3, mu=1.0)).image[1]) < 1e-5


@pytest.mark.parametrize("fault", [torch.nan, 1e4])
def test_a_diverged_sample_is_marked_and_spoils_no_other(fault, smoothing):
    class Faulty(SmoothingDenoiser):
        def __call__(self, image, noise):
            return super().__call__(image, noise) * torch.where(noise.white() > 0.1, fault, 1)

    problem = make_examples().problem
    problem = replace(problem, noise_std=torch.tensor([0.01, 0.9]).view(2, 1, 1, 1))
    solution = solve(make_solver("admm", Faulty()), problem, Schedule(4))
    assert solution.diverged.tolist() == [False, True]
    assert solution.iterations.tolist() == [4, 1]
    assert torch.equal(solution.image[1], problem.backprojection[1])
    assert (
        relative_error(solution.image[0], solve(make_solver("admm", smoothing), problem, Schedule(4)).image[0]) < 1e-5
    )


@pytest.mark.parametrize("iterations", [1, 2])
def test_an_overshoot_may_pass_but_is_never_the_result(iterations):
    class Overshooting(SmoothingDenoiser):
        def __call__(self, image, noise):
            return image * torch.where(noise.white() > 0.1, 6, 1 / 6)

    problem = make_examples(1, coils=1).problem
    schedule = Schedule(iterations, mu=30, eta=[0.2, 0.01][:iterations])
    solution = solve(make_solver("hqs", Overshooting()), problem, schedule)
    assert solution.diverged.item() == (iterations == 1)
    assert relative_error(solution.image, problem.zero_filled) < 0.1


def test_a_recovered_point_source_is_not_taken_for_a_blow_up():
    operator, point = make_examples(1, (32, 32), coils=1, acceleration=8).problem.operator, torch.zeros(1, 1, 32, 32)
    point[..., 9, 20] = 1
    problem = Problem.normalised(operator, operator.forward(point.cfloat()), 0)
    solution = solve(make_solver("fista", "soft_threshold"), problem, Schedule(150, eta=0.02))
    assert relative_error(solution.image * problem.scale, point.cfloat()) < 0.1


@pytest.mark.parametrize(
    ("values", "message"),
    [({"rho": 1.0}, "no parameter 'rho'"), ({"mu": -1.0}, "positive"), ({"mu": [1.0]}, "1 values for 2")],
)
def test_bad_schedules_are_refused(values, message, smoothing):
    with pytest.raises(InputError, match=message):
        solve(make_solver("admm", smoothing), make_examples().problem, Schedule(2, **values))
