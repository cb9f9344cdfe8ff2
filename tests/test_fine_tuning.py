"""Fine-tuning the denoiser through the solver."""

from dataclasses import replace

import pytest
import torch
from helpers import make_examples, relative_error

from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import make_trainer, train_policy
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import load_denoiser
from tfpnp.denoisers.base import digest
from tfpnp.errors import InputError
from tfpnp.solvers import make_solver
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.rules import Rules


@pytest.fixture
def settings(small_data, tiny_denoiser, device):
    # The policy all but stands still, so any gain is the denoiser's.
    agent = AgentSettings(width=8, stops=False, buffer_size=0, batch_size=2, replays=1, learning_rate=1e-9)
    data = replace(small_data, coils=[1], noise=[0.05, 0.05])
    options = {"device": str(device), "denoiser": str(tiny_denoiser), "rules": Rules(max_steps=2)}
    return PolicyTraining(30, 30, 4, data=data, agent=agent, **options)


def tuning(settings):
    return replace(settings, agent=replace(settings.agent, denoiser_learning_rate=1e-2))


def test_the_tuned_denoiser_gains_and_travels_in_the_policy(settings, tiny_denoiser, tmp_path):
    solver = make_solver("admm", tiny_denoiser)
    frozen = train_policy(replace(settings, steps=1), tmp_path / "frozen")
    assert train_policy(replace(tuning(settings), denoiser=None), tmp_path / "tuned", solver) > frozen + 0.3
    assert digest(solver.denoiser.weights) == digest(load_denoiser(tiny_denoiser).weights)
    carried = choose_controller("admm", None, tmp_path / "tuned")[0].denoiser
    assert not any(torch.equal(carried.weights[name].cpu(), old) for name, old in solver.denoiser.weights.items())


@pytest.mark.parametrize("change", [{"denoiser": "tv"}, {"solver": "l1_fista"}])
def test_only_a_network_that_the_solver_calls_can_be_tuned(settings, change, tmp_path):
    with pytest.raises(InputError, match="no network that can be trained"):
        train_policy(replace(tuning(settings), **change), tmp_path)


def test_flips_are_stored_with_the_policy_and_undone_after_the_denoiser(settings, smoothing, tmp_path):
    train_policy(replace(settings, steps=1, flips=True), tmp_path)
    flipping = choose_controller("admm", None, tmp_path)[0]
    plain, problem = make_solver("admm", flipping.denoiser), make_examples().problem

    def difference():
        return relative_error(*(solve(solver, problem, Schedule(4)).image for solver in (flipping, plain)))

    assert difference() > 1e-3
    flipping.denoiser = plain.denoiser = smoothing  # It has no way up.
    assert difference() < 1e-5


@pytest.mark.parametrize(
    ("chosen", "denoiser", "options"),
    [
        ({}, "unet_scans", {"cg_steps": 6, "flips": True}),
        ({"denoiser": "unet_fast"}, "unet_fast", {"cg_steps": 3, "flips": True}),
        ({"denoiser": "unet"}, "unet", {"cg_steps": 6, "flips": False}),
        ({"modality": "deblur"}, "unet_general", {"cg_steps": 10, "flips": True}),
        ({"solver": "hqs"}, "unet", {"cg_steps": 6}),
    ],
)
def test_a_new_policy_takes_the_shipped_ones_solver_but_not_its_weights(chosen, denoiser, options, tmp_path):
    trainer = make_trainer(PolicyTraining(validation_cases=1, data=DataSettings(size=32), **chosen), tmp_path)
    assert trainer.solver.denoiser.identity == load_denoiser(denoiser).identity
    assert trainer.solver.options == options
    assert not trainer.policy.actor.tuning[-1].weight.any()


def test_a_short_horizon_gets_a_buffer_and_fine_tuning_small_steps(tmp_path):
    def agent(window=None, policy=None):
        settings = PolicyTraining(policy=policy, data=DataSettings(size=32), agent=AgentSettings(window=window))
        return make_trainer(settings, tmp_path).settings.agent

    assert agent(window=1).buffer_size > 0
    assert agent(policy="shipped").learning_rate < agent().learning_rate / 4
