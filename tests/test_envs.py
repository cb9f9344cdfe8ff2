import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import vector as wrappers

import tfpnp.envs  # noqa: F401
from tfpnp.data.modality import Modality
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
    assert np.allclose(env.reset(seed=5)[0], envs.reset(seed=5)[0][0], atol=1e-5)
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


def test_a_reset_mask_restarts_only_its_own_episodes(options):
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 3, autoreset=False, **options)
    envs.reset(seed=0)
    envs.step(go_on(envs))
    before, _, terminated, _, _ = envs.step(go_on(envs) | {"stop": np.array([1, 0, 1])})
    assert terminated.tolist() == [True, False, True]
    after, info = envs.reset(options={"reset_mask": np.array([True, False, False])})
    assert info["iterations"].tolist() == [0, 2, 1]
    assert (before == after).all(1).tolist() == [False, True, True]
    _, rewards, terminated, _, info = envs.step(go_on(envs))
    assert (info["iterations"].tolist(), terminated.tolist(), rewards[2]) == ([1, 3, 1], [False, True, True], 0)
    with pytest.raises(InputError, match="must be 3 booleans"):
        envs.reset(options={"reset_mask": np.array([0, 2])})


def test_gymnasiums_vector_wrappers_work_on_numpy_and_count_right(options):
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 4, arrays="numpy", step_penalty=0.25, render_mode=None, **options)
    envs = wrappers.NormalizeObservation(wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(envs)))
    envs = wrappers.DictInfoToList(envs)
    first = [info["psnr"] for info in envs.reset(seed=0)[1]]
    envs.action_space.seed(0)
    over, episodes = np.zeros(4, bool), 0
    for _ in range(12):
        actions = envs.action_space.sample()
        observations, _, terminated, _, infos = envs.step(actions)
        for slot, info in enumerate(infos):
            if over[slot]:
                assert (info["iterations"], terminated[slot]) == (0, False)
                first[slot] = info["psnr"]
            if terminated[slot]:
                episodes += 1
                gain = info["psnr"] - first[slot] - 0.25 * info["iterations"]
                assert info["episode"]["r"] == pytest.approx(gain, abs=1e-4)
                assert info["episode"]["l"] == info["iterations"] + actions["stop"][slot]
        over = terminated
    assert episodes > 8
    assert abs(observations.mean()) < 1


@pytest.mark.parametrize("arrays", ["torch", "numpy"])
def test_max_episode_steps_truncates(options, arrays):
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 2, arrays=arrays, max_episode_steps=2, **options)
    envs.reset(seed=0)
    flags = [[bool(flag.any()) for flag in envs.step(go_on(envs))[2:4]] for _ in range(3)]
    assert flags == [[False, False], [False, True], [False, False]]


class Shifted(Modality):
    """Its operator is a plain pair of functions."""

    conditions = {"shift": [1, 2]}

    def operator(self, shape, conditions, rng):
        shift = conditions["shift"]
        return (lambda x: x + x.roll(shift, -1), lambda y: y + y.roll(-shift, -1))


@pytest.mark.parametrize("modality", ["mri", "deblur", "inpaint", "super_resolve", Shifted])
def test_a_batch_holds_the_very_problems_that_come_one_by_one(options, modality):
    options["data"].coils = [1, 8]
    envs = gymnasium.make_vec("tfpnp/PnP-v0", 5, modality=modality, relative_actions=True, **options)
    env = gymnasium.make("tfpnp/PnP-v0", modality=modality, relative_actions=True, **options)
    observations = envs.reset(seed=3)[0]
    rewards = envs.step(go_on(envs))[1]
    for slot in range(5):
        assert np.allclose(env.reset(seed=None if slot else 3)[0], observations[slot], atol=1e-3)
        assert env.step(go_on(env))[1] == pytest.approx(float(rewards[slot]), abs=1e-3)
