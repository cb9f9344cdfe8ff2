"""The agent on a problem whose best parameters and stop are known."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from helpers import make_examples

from tfpnp import batches
from tfpnp.agents import losses
from tfpnp.agents.learner import Learner
from tfpnp.agents.settings import AgentSettings
from tfpnp.envs.task import Task
from tfpnp.solvers import Parameter, Solver
from tfpnp.training.optimisation import learning_rate_factor, safe_step
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules

BEST = 3.0
EASY, HARD = 0.01, 0.1


@dataclass(frozen=True)
class Ladder:
    truth: torch.Tensor
    error: torch.Tensor
    offer: torch.Tensor


class Climber(Solver):
    """Steps offer 0.8, 0.4, 0.2, … dB on easy problems and four times that on hard ones.

    A step gains its offer less 0.1 ln²(knob / 3), so the best knob is 3, and the best stop is before the first offer
    below the penalty: with a penalty of 0.28, after 2 steps on easy problems and 4 on hard ones.
    """

    name = "climber"
    parameters = (Parameter("knob", 0.1, 10.0, default=1.0),)

    def start(self, problem):
        offer = torch.where(problem.noise_std > 0.03, 3.2, 0.8)
        return Ladder(problem.backprojection.abs(), torch.ones_like(offer), offer)

    def step(self, problem, state, parameters):
        gain = state.offer - 0.1 * (parameters.knob / BEST).log() ** 2
        return Ladder(state.truth, state.error * 10 ** (-gain / 20), state.offer / 2)

    def image(self, state):
        return (state.truth + 0.1 * state.error).cfloat()


@pytest.fixture(scope="module")
def problems():
    examples = make_examples(2, (16, 16), coils=1, noise=0)
    problem = replace(examples.problem, noise_std=torch.tensor([EASY, HARD]).view(2, 1, 1, 1))
    return replace(examples, problem=problem, truth=problem.backprojection.abs()[:, 0])


def learn(problems, smoothing, penalty=0.28, steps=100, **changes):
    """The knob's worst distance from the best as a factor, and the iterations on the easy and the hard problem."""
    solver, rules, rng = Climber(smoothing), Rules(max_steps=6, step_penalty=penalty), np.random.default_rng(0)
    fast = {"width": 32, "replays": 3, "learning_rate": 5e-3, "stop_learning_rate": 5e-3, "replay_size": 512}
    settings = AgentSettings(**fast | changes)
    policy = Policy.untrained(solver, rules, width=settings.width, stops=settings.stops)
    learner = Learner(Task(solver, rules), policy.actor, settings, torch.device("cpu"))
    singles = batches.split(problems, 2) * 4
    learner.prepare(singles, rng, new_actor=True)
    for step in range(steps):
        if step % 4 == 0:
            learner.collect(singles, rng)
        learner.update(rng, learning_rate_factor(step, steps))
    solution = solve(solver, problems.problem, policy)
    return math.exp((solution.parameters["knob"] / BEST).log().abs().nan_to_num().max()), solution.iterations.tolist()


@pytest.mark.parametrize(
    "changes", [{}, {"window": 1, "exploration": 0.05}, {"gradient": "model_free", "exploration": 0.2, "steps": 150}]
)
def test_the_agent_finds_the_best_action_and_stops_sooner_on_the_easy_problem(problems, smoothing, changes):
    distance, iterations = learn(problems, smoothing, **changes)
    assert distance < (1.4 if changes else 1.1)
    assert iterations == [2, 4]


def test_a_larger_penalty_shortens_episodes(problems, smoothing):
    assert learn(problems, smoothing, penalty=0.56)[1] == [1, 3]


def test_without_the_model_based_gradient_the_action_is_not_found(problems, smoothing, monkeypatch):
    monkeypatch.setattr(losses, "limit_samples", lambda slopes, *_: 0 * slopes)
    assert learn(problems, smoothing, steps=40)[0] == pytest.approx(BEST, rel=1e-3)


def test_without_the_policy_gradient_the_stop_is_not_found(problems, smoothing, monkeypatch):
    monkeypatch.setattr(losses, "stop_loss", lambda logit, *_: 0 * logit.sum())
    assert learn(problems, smoothing, steps=40)[1] == [6, 6]


def test_the_stop_loss_has_the_gradient_of_the_expected_return():
    logit, value = torch.tensor([-1.0, 0.5], requires_grad=True), torch.tensor([0.2, -0.1])
    (found,) = torch.autograd.grad(losses.stop_loss(logit, value, 0.0), logit)
    (expected,) = torch.autograd.grad(-(logit.sigmoid() * value).mean(), logit)
    torch.testing.assert_close(found, expected)


def test_a_samples_gradient_keeps_its_direction_or_is_dropped():
    slopes = torch.tensor([[30.0], [0.5], [torch.nan], [-40.0], [1.0]])
    limited = losses.limit_samples(slopes, torch.tensor([0, 1, 2, 0, 2]), 3, limit=5.0)
    assert limited.flatten().tolist() == pytest.approx([3, 0.5, 0, -4, 0])


def test_a_gradient_that_is_not_finite_moves_nothing():
    weight = torch.ones(2, requires_grad=True)
    weight.grad = torch.tensor([torch.inf, 1.0])
    safe_step(torch.optim.Adam([weight]), 1.0)
    assert weight.tolist() == [1, 1]
