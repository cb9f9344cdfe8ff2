import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import tfpnp.envs  # noqa: F401
from tfpnp.errors import InputError


@pytest.fixture
def options(smoothing, small_data):
    return {"denoiser": smoothing, "data": small_data, "max_steps": 3, "device": "cpu"}


def go_on(env):
    return {name: np.zeros_like(value) for name, value in env.action_space.sample().items()}


@pytest.mark.parametrize("choice", [{}, {"flat_action": True, "further_actions": True}, {"observation": "images"}])
def test_the_plain_environment_passes_gymnasiums_checks(options, choice):
    check_env(gymnasium.make("tfpnp/PnP-v0", **options, **choice).unwrapped)


@pytest.mark.parametrize("flat_action", [False, True])
def test_the_vector_environment_accepts_its_own_samples(options, flat_action, device):
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 4, flat_action=flat_action, **options | {"device": device})
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(5):
        observation, reward, terminated, truncated, _ = envs.step(envs.action_space.sample())
        assert observation.device.type == device.type
        assert observation.cpu().numpy() in envs.observation_space
        assert reward.shape == terminated.shape == truncated.shape == (4,)


def test_rewards_add_up_to_the_gain_less_the_penalties_and_the_limit_is_terminal(options):
    env = gymnasium.make("tfpnp/PnP-v0", step_penalty=0.25, iterations_per_step=2, **options)
    _, first = env.reset(seed=1)
    _, rewards, terminated, truncated, infos = zip(*(env.step(go_on(env)) for _ in range(3)), strict=True)
    assert sum(rewards) == pytest.approx(infos[-1]["psnr"] - first["psnr"] - 0.75, abs=1e-4)
    assert (terminated, any(truncated), infos[-1]["iterations"]) == ((False, False, True), False, 6)


def test_stopping_is_free_and_changes_nothing(options):
    env = gymnasium.make("tfpnp/PnP-v0", **options)
    env.reset(seed=1)
    before, *_ = env.step(go_on(env))
    after, reward, terminated, _, info = env.step(go_on(env) | {"stop": 1})
    assert (reward, terminated, info["iterations"]) == (0, True, 1)
    assert np.array_equal(before, after)


def test_both_environments_agree_and_no_transition_crosses_a_reset(options):
    env, envs = gymnasium.make("tfpnp/PnP-v0", **options), gymnasium.make_vec("tfpnp/PnP-v0", 3, **options)
    assert np.array_equal(env.reset(seed=5)[0], envs.reset(seed=5)[0][0])
    for _ in range(3):
        observation, reward, *_ = env.step(go_on(env))
        _, rewards, terminated, _, info = envs.step(go_on(envs))
        assert reward == pytest.approx(float(rewards[0]), abs=1e-3)
        assert np.allclose(observation, info["final_obs"][0], atol=1e-3)
    assert terminated.all()
    assert info["final_info"]["iterations"].tolist() == [3] * 3
    assert info["iterations"].tolist() == [0] * 3
    assert envs.step(go_on(envs))[4]["iterations"].tolist() == [1] * 3


def test_the_observation_does_not_depend_on_the_truth(options, rng):
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 1, **options)
    episodes = envs.task.begin(envs.dataset.draw(rng))
    before = envs.task.observe(episodes)
    episodes.truth.zero_()
    assert torch.equal(before, envs.task.observe(episodes))


def test_an_action_of_the_wrong_size_is_refused(options):
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 2, flat_action=True, **options)
    envs.reset()
    with pytest.raises(InputError, match=r"shape \(2, 2\)"):
        envs.step(np.zeros((2, 7)))
