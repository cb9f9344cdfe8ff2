"""The agent on a problem whose best parameters and stop are known."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from helpers import make_examples, state

from tfpnp import batches
from tfpnp.agents import estimators, losses
from tfpnp.agents.buffers import Replay, Transitions
from tfpnp.agents.learner import Learner
from tfpnp.agents.rollouts import roll_out
from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import train_policy
from tfpnp.envs.task import Task
from tfpnp.errors import InputError
from tfpnp.solvers import Parameter, Solver, make_solver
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


def make_learner(problems, solver, rules, **changes):
    fast = {"width": 32, "replays": 3, "learning_rate": 5e-3, "stop_learning_rate": 5e-3, "replay_size": 512}
    sizes = {"episodes": 8, "updates": 4, "batch_size": 4, "buffer_size": 64, "pull": 0.02}
    settings = AgentSettings(**fast | sizes | changes)
    policy = Policy.untrained(solver, rules, width=settings.width, stops=settings.stops)

    def source(count, rng, device):
        return [batches.Placed(torch.arange(count), batches.take(problems, torch.arange(count) % 2))]

    return policy, Learner(Task(solver, rules), policy.actor, source, settings, torch.device("cpu"))


def learn(problems, smoothing, penalty=0.28, steps=100, **changes):
    """The knob's worst distance from the best as a factor, and the iterations on the easy and the hard problem."""
    solver, rng = Climber(smoothing), np.random.default_rng(0)
    policy, learner = make_learner(problems, solver, Rules(max_steps=6, step_penalty=penalty), **changes)
    learner.prepare(rng, new_actor=True)
    for step in range(steps):
        learner.train_step(step, rng, learning_rate_factor(step, steps))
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
    monkeypatch.setattr(estimators, "limit_samples", lambda gradients, _: 0 * gradients)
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
    gradients = torch.tensor([[30.0, 0.5, torch.nan], [-40.0, 0.0, 1.0]])[..., None]
    limited = estimators.limit_samples(gradients, limit=5.0)
    assert limited.flatten().tolist() == pytest.approx([3, 0.5, 0, -4, 0, 0])


class StopsWhenEasy:
    """An actor that keeps the defaults, and goes on only on the hard problem."""

    observation_shape = (45,)

    def offset(self, observation):
        return torch.zeros(len(observation), 1)

    def go_on_logit(self, observation):
        return torch.where(observation[:, 39] > -1.5, 100.0, -100.0)


@pytest.mark.parametrize("fixed_shape", [False, True])
@pytest.mark.parametrize(("horizon", "beyond"), [(3, 10.0), (4, 0.0)])
def test_n_step_returns_end_at_a_stop_at_the_limit_or_with_the_critic(
    problems, smoothing, horizon, beyond, fixed_shape, rng, monkeypatch
):
    monkeypatch.setattr("tfpnp.envs.task.is_accelerator", lambda device: fixed_shape)
    task = Task(Climber(smoothing), Rules(max_steps=4, step_penalty=0.1))
    starts = [batches.Placed(torch.tensor([1, 0]), task.begin(problems))]
    rollout = roll_out(task, StopsWhenEasy(), starts, horizon, 0.0, rng)
    returns = rollout.returns(0.5, lambda last: torch.where(last.ended, 0, 10.0))

    cost = 0.1 + 0.1 * math.log(BEST) ** 2
    hard = [3.2 / 2**step - cost for step in range(horizon)] + [beyond]
    expected = [sum(0.5**ahead * reward for ahead, reward in enumerate(hard[step:])) for step in range(horizon)]
    assert returns[:, 0].tolist() == pytest.approx(expected, abs=1e-3)
    assert returns[:, 1].tolist() == pytest.approx([0.8 - cost] + [0] * (horizon - 1), abs=1e-3)
    assert rollout.computed == (2 * horizon if fixed_shape else horizon + 1)


def test_the_replay_keeps_the_latest_valid_transitions_as_it_wraps_around(rng):
    replay, kept = Replay(5, (1,)), []
    for first, count in ((1, 3), (10, 4), (20, 2), (30, 12)):
        numbers = torch.arange(first, first + count).float()
        valid = numbers % 3 > 0
        replay.add(Transitions(numbers[:, None], numbers, -numbers[:, None], numbers % 2 == 0), valid)
        kept = (kept + numbers[valid].tolist())[-5:]
        (drawn,) = replay.sample(1, 200, rng)
        assert drawn.reward.unique().tolist() == kept
        assert torch.equal(drawn.state[:, 0], drawn.reward)
        assert torch.equal(drawn.next_state, -drawn.state)
        assert torch.equal(drawn.ended, drawn.reward % 2 == 0)


def test_a_denoiser_with_no_gradient_trains_as_it_is_and_the_users_settings_hold(small_data, smoothing, tmp_path):
    smoothing.differentiable = False
    solver = make_solver("admm", smoothing)
    agent = AgentSettings(width=8, batch_size=3, replays=1)
    settings = PolicyTraining(2, 2, 1, device="cpu", data=small_data, rules=Rules(max_steps=2), agent=agent)
    train_policy(settings, tmp_path / "run", solver)
    description, tensors = state(tmp_path / "run")
    assert tensors["actor.tuning.5.weight"].any()
    assert (description["settings"]["agent"]["batch_size"], description["settings"]["agent"]["episodes"]) == (3, 8)
    with pytest.raises(InputError, match="has no gradient"):
        train_policy(replace(settings, agent=replace(agent, gradient="model_based")), tmp_path / "refused", solver)


def test_a_gradient_that_is_not_finite_moves_nothing():
    weight = torch.ones(2, requires_grad=True)
    weight.grad = torch.tensor([torch.inf, 1.0])
    safe_step(torch.optim.Adam([weight]), 1.0)
    assert weight.tolist() == [1, 1]
