"""What a GPU would be sent, counted on the stand-in. test_device.py runs this file in a process of its own."""

import gymnasium
import numpy as np
import pytest
import standin
import torch
from helpers import make_examples, phantom, relative_error
from shots import scan, spokes
from test_envs import Shifted
from torch.utils.tensorboard import SummaryWriter

import tfpnp
import tfpnp.envs
from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import make_trainer
from tfpnp.data.settings import DataSettings
from tfpnp.mri import masks
from tfpnp.mri import slices as solving_slices
from tfpnp.mri.simulation import coil_maps
from tfpnp.physics.random import complex_noise
from tfpnp.solvers import make_solver
from tfpnp.transforms.fourier import fft
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.rules import Rules


@pytest.fixture
def data(image_folder):
    """The default mix of masks and coils. Counts do not depend on the images' size."""
    return DataSettings(path=str(image_folder), size=16)


def random_actions(steps, count, size):
    """One in four stops."""
    return np.random.default_rng(0).uniform(-0.6, 0.2, (steps, count, size)).astype(np.float32)


def test_a_vector_step_costs_about_the_same_at_any_size_and_waits_once(data):
    steps, totals = 8, {}
    for count in (8, 64):
        envs = gymnasium.make_vec(
            "tfpnp/PnP-v0", count, data=data, flat_action=True, max_steps=4, device=standin.DEVICE
        )
        envs.reset(seed=0)
        actions = torch.from_numpy(random_actions(steps, count, 3)).to(standin.DEVICE)
        envs.step(actions[0])  # It sends the denoiser's weights.
        with standin.counting() as events:
            resets = sum(envs.step(action)[2].sum() for action in actions)
        assert resets >= 2 * count
        totals[count] = standin.totals(events)
        assert totals[count]["sync"] == steps
        assert totals[count]["upload"] <= steps
    assert totals[64]["launch"] <= 1.25 * totals[8]["launch"] <= 1.25 * 800 * steps


@pytest.mark.parametrize("modality", ["mri", "radial", "super_resolve", "phase_retrieval", "single_photon", Shifted])
def test_a_seed_gives_the_same_episodes_on_any_device(data, smoothing, modality):
    options = {"modality": modality, "data": data, "denoiser": smoothing, "flat_action": True, "max_steps": 2}
    both = [gymnasium.make_vec("tfpnp/PnP-v0", 3, arrays="numpy", device=d, **options) for d in ("cpu", standin.DEVICE)]
    np.testing.assert_allclose(*(envs.reset(seed=0)[0] for envs in both), atol=1e-3)
    for action in random_actions(4, 3, 3):
        here, there = (envs.step(action) for envs in both)
        for expected, found in zip(here[:4], there[:4], strict=True):
            np.testing.assert_allclose(found, expected, atol=5e-3)


def test_fixed_shapes_learn_what_shrinking_batches_do(data, smoothing, tmp_path):
    agent = AgentSettings(width=8, episodes=3, batch_size=3, buffer_size=8, replays=1, replay_batch_size=8)
    logs = []
    for device in ("cpu", str(standin.DEVICE)):
        settings = PolicyTraining(validation_cases=1, device=device, data=data, rules=Rules(max_steps=3), agent=agent)
        trainer = make_trainer(settings, tmp_path, make_solver("admm", smoothing))
        trainer.policy.actor.stopping[-1].bias.data.fill_(-2.5)  # So that some stop early.
        logs.append({name: float(value) for name, value in trainer.step(0, np.random.default_rng(0), 1.0).items()})
    assert logs[0]["episodes/iterations"] < 3
    assert logs[1] == pytest.approx(logs[0], rel=0.01)


def test_default_training_keeps_within_its_budget(data, tmp_path, rng):
    trainer = make_trainer(PolicyTraining(device=str(standin.DEVICE), data=data), tmp_path)
    settings = trainer.settings

    def counted(work):
        with standin.counting() as events:
            work()
        return events

    with SummaryWriter(tmp_path) as writer:
        beginning = counted(lambda: (trainer.prepare(rng), trainer.validate(writer, 0)))
        validation = counted(lambda: trainer.validate(writer, 1))
    collecting, plain = (counted(lambda step=step: trainer.step(step, rng, 1.0)) for step in (0, 1))
    rounds = -(-settings.steps // settings.agent.updates)
    validations = -(-settings.steps // settings.validate_every)
    run = beginning + rounds * collecting + (settings.steps - rounds) * plain + validations * validation
    assert standin.totals(run)["launch"] <= 1_000_000
    batch_sizes = [event.shapes[0][0] for event in run if event.op == "convolution"]
    assert np.mean(batch_sizes) >= settings.agent.batch_size / 2
    assert (standin.totals(collecting)["sync"], standin.totals(plain)["sync"]) == (1, 0)


def test_a_shared_policy_stays_where_it_is():
    solver, policy = choose_controller("admm", None, None)
    solve(solver, tfpnp.batches.to_device(make_examples(1, (16, 16)).problem, standin.DEVICE), policy)
    assert all(weight.is_cpu for weight in policy.actor.parameters())


def test_a_stack_of_slices_is_checked_calibrated_and_finished_as_one_batch(smoothing, rng, monkeypatch):
    shape, slices = (48, 48), 16
    mask = torch.from_numpy(masks.lines(shape, 2, rng, centre=16))
    coil_images = torch.stack([coil_maps(shape, 4, rng) * phantom(shape, seed) for seed in range(slices)])
    kspace = mask * (fft(coil_images) + 0.01 * complex_noise(coil_images.shape, rng))
    options = {"denoiser": smoothing, "policy": Schedule(2)}
    expected = tfpnp.reconstruct(kspace[:2], device="cpu", **options)

    def count_apart(name):
        function, own = getattr(solving_slices, name), []

        def counted(*arguments):
            with standin.counting() as events:
                result = function(*arguments)
            own.extend(events)
            return result

        monkeypatch.setattr(solving_slices, name, counted)
        return own

    solving, judging = count_apart("solve"), count_apart("judge")
    with standin.counting() as events:
        found = tfpnp.reconstruct(kspace, device=standin.DEVICE, **options)
    outside = standin.totals(events) - standin.totals(solving)
    assert outside["launch"] - standin.totals(judging)["launch"] <= 30 * slices
    assert outside["launch"] <= 75 * slices
    assert outside["sync"] + outside["upload"] <= 2 * slices
    matrices = [event.shapes[0][0] for event in events if event.op == "_linalg_eigh"]
    assert max(matrices) < 31_000 < sum(matrices)  # cuSOLVER's limit.
    assert relative_error(found.image[:2], expected.image) < 1e-3


@pytest.mark.parametrize("given", ["maps", "real"])
def test_known_maps_and_real_images_give_the_cpus_result(given, smoothing):
    problem = make_examples(2, (24, 24), coils=3 if given == "maps" else 1, real=given == "real").problem
    options = {"maps": problem.operator.maps, "noise_std": 0.01} if given == "maps" else {"real": True}
    here, there = (
        tfpnp.reconstruct(problem.measurements, denoiser=smoothing, policy=Schedule(2), device=device, **options).image
        for device in ("cpu", standin.DEVICE)
    )
    assert relative_error(there, here) < 1e-4


def test_a_radial_scan_gives_the_cpus_result(smoothing):
    trajectory = spokes(20, (24, 24))
    options = {"trajectory": trajectory, "denoiser": smoothing, "policy": Schedule(2)}
    kspace, _ = scan(trajectory, (24, 24))
    here, there = (tfpnp.reconstruct(kspace, device=device, **options).image for device in ("cpu", standin.DEVICE))
    assert relative_error(there, here) < 1e-3
