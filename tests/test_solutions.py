"""PnP, RED and classical solvers against answers that do not come from their own code."""

import numpy as np
import pytest
import pywt
import torch
from helpers import make_examples, matrix_of, relative_error
from scipy import optimize

from tfpnp.denoisers import Noise
from tfpnp.solvers import make_solver
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

SHAPE, MU, ETA = (1, 9, 8), 0.8, 0.1


@pytest.fixture
def linear(smoothing):
    """A problem, its AᴴA and Aᴴy, and the matrix W of the linear denoiser."""
    problem = make_examples(1, SHAPE[1:], noise=0.05).problem
    forward = matrix_of(problem.operator.forward, SHAPE)
    weights = matrix_of(lambda x: smoothing(x, Noise(torch.full((1, 1, 1, 1), ETA))), SHAPE)
    return problem, forward.mH @ forward, forward.mH @ problem.measurements.flatten(), weights


def result(name, denoiser, problem, iterations=150, **values):
    return solve(make_solver(name, denoiser), problem, Schedule(iterations, **values)).image.flatten()


@pytest.mark.parametrize("name", ["admm", "admm_tied", "ce", "pgd", "fista", "pds", "unified"])
def test_pnp_solvers_reach_the_closed_form(name, linear, smoothing):
    """The denoiser is the proximal map of ½ xᴴ (W⁻¹ − I) x."""
    problem, gram, right, weights = linear
    mu = (problem.noise_std.item() / ETA) ** 2 if name == "admm_tied" else MU
    values = {"admm": {"mu": mu}, "ce": {"mu": mu}, "admm_tied": {}, "unified": {"step": 1 / mu, "averaging": 1}}
    expected = torch.linalg.solve(gram + mu * (torch.linalg.inv(weights) - torch.eye(len(gram))), right)
    assert (
        relative_error(result(name, smoothing, problem, eta=ETA, **values.get(name, {"step": 1 / mu})), expected) < 1e-3
    )


@pytest.mark.parametrize("name", ["red_gd", "red_admm", "red_fp", "red_apg", "red_ce", "hqs"])
def test_red_solvers_reach_the_closed_form(name, linear, smoothing):
    """The regulariser is ½ xᴴ (I − W) x. HQS is the fixed-point method, showing the denoised image."""
    problem, gram, right, weights = linear
    expected = torch.linalg.solve(gram + MU * (torch.eye(len(gram)) - weights), right)
    expected = weights @ expected if name == "hqs" else expected
    assert relative_error(result(name, smoothing, problem, mu=MU, eta=ETA), expected) < 1e-3


def test_red_pro_is_hybrid_steepest_descent(linear, smoothing):
    problem, gram, right, weights = linear
    x = right
    for k in range(1, 6):
        v = x - 1.2 / k**0.1 * (gram @ x - right)
        x = 0.7 * v + 0.3 * weights @ v
    assert relative_error(result("red_pro", smoothing, problem, 5, step=1.2, eta=ETA, averaging=0.3), x) < 1e-5


def test_cg_sense_is_regularised_least_squares(linear, smoothing):
    problem, gram, right, _ = linear
    expected = torch.linalg.solve(gram + 0.02 * torch.eye(len(gram)), right)
    assert relative_error(result("cg_sense", smoothing, problem, 10, mu=0.02), expected) < 1e-3


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("name", ["l1_admm", "l1_fista"])
def test_l1_solutions_meet_the_optimality_conditions(name, smoothing):
    problem, weight, solver = make_examples(1, (32, 16)).problem, 0.03, make_solver(name, smoothing)
    solver.shifts = False
    image = solve(solver, problem, Schedule(250, weight=weight)).image
    pull = problem.operator.adjoint(problem.measurements - problem.operator.forward(image))
    c, g = (pywt.coeffs_to_array(pywt.wavedec2(x[0, 0].numpy(), "db4", "periodization", 4))[0] for x in (image, pull))
    active = np.abs(c) > 1e-4
    assert 0.1 < active.mean() < 0.9
    assert np.abs(g[active] - weight * c[active] / np.abs(c[active])).max() < 0.02 * weight
    assert np.abs(g[~active]).max() < 1.02 * weight


def test_the_tv_solution_is_the_minimum_that_a_general_optimiser_finds(linear, smoothing):
    problem, gram, right, _ = linear
    gram, right, weight = gram.to(torch.complex128), right.to(torch.complex128), 0.02

    def objective(values):
        parts = torch.tensor(values, requires_grad=True)
        x = torch.view_as_complex(parts.view(-1, 2))
        steps = sum(torch.view_as_real(x.view(9, 8).roll(-1, axis) - x.view(9, 8)).square().sum(-1) for axis in (0, 1))
        total = (x.conj() @ (gram @ x / 2 - right)).real + weight * (steps + 1e-9).sqrt().sum()
        return total.item(), torch.autograd.grad(total, parts)[0].numpy()

    best = optimize.minimize(objective, np.zeros(144), jac=True, method="L-BFGS-B", tol=1e-13)
    found = torch.view_as_real(result("tv_admm", smoothing, problem, 300, weight=weight)).flatten()
    assert relative_error(found, best.x) < 5e-3
