"""Files of every released format open and mean what they meant. Never regenerate those in tests/stored/."""

import shutil
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, relative_error

from tfpnp import storage
from tfpnp.commands import train, train_denoiser
from tfpnp.denoisers import load_denoiser
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.solvers import make_solver
from tfpnp.tuning.actions import Actions
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve

VERSIONS = sorted((ROOT / "tests" / "stored").iterdir())
DGEC = ROOT / "tests" / "stored" / "v2" / "dgec"


def expected_in(folder):
    with np.load(folder / "expected.npz") as file:
        return {name: torch.from_numpy(values) for name, values in file.items()}


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_policy_makes_the_same_choices(folder):
    stored = expected_in(folder)
    problem = Problem.normalised(CartesianOperator(stored["mask"], stored["maps"]), stored["kspace"], 0.02)
    solver, policy = choose_controller("admm", None, folder / "policy_run")
    assert solver.denoiser.identity == load_denoiser(folder / "denoiser_run").identity
    solver.denoiser = solver.denoiser.precise()
    solution = solve(solver, problem, policy)
    assert relative_error(solution.image, stored["image"]) < 1e-4
    for name, values in solution.parameters.items():
        torch.testing.assert_close(values, stored[name], rtol=1e-3, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize(("command", "name"), [(train, "policy_run"), (train_denoiser, "denoiser_run")])
def test_a_stored_run_goes_on_from_its_folder_alone(folder, command, name, tmp_path, monkeypatch):
    run = shutil.copytree(folder / name, tmp_path / name)
    before, weights = storage.load(run / "checkpoint.safetensors", "checkpoint")
    steps = before["position"]["step"] + 1
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["command", f"resume={name}", f"steps={steps}"])
    command.main()
    after, moved = storage.load(run / "checkpoint.safetensors", "checkpoint")
    assert after["position"]["step"] == steps
    assert weights.keys() == moved.keys()
    assert all(moved[key] > weights[key] for key in weights if key.endswith(".step"))
    networks = [key for key in weights if key.startswith(("actor.", "network."))]
    assert max((moved[key] - weights[key]).abs().max() for key in networks) < 0.02


@pytest.mark.parametrize("name", ["dgec", "dgec_predicted"])
def test_the_dgec_policies_of_release_0_3_keep_their_results(name):
    stored = expected_in(DGEC)
    problem = Problem.normalised(CartesianOperator(stored["mask"], stored["maps"]), stored["kspace"], 0.01)
    solver, policy = choose_controller(name, None, DGEC / f"{name}.safetensors")
    assert Actions.of(solver, policy.rules) == policy.actions  # So it can be fine-tuned, and its run resumed.
    solution = solve(solver.changed(denoiser=solver.denoiser.precise()), problem, policy)
    assert relative_error(solution.image, stored[f"{name}.image"]) < 1e-3
    for parameter, values in solution.parameters.items():
        torch.testing.assert_close(values, stored[f"{name}.{parameter}"], rtol=1e-2, atol=0)


@pytest.mark.parametrize("name", ["dgec_published", "dgec_em", "dd_vamp"])
def test_the_guarded_solvers_keep_the_iteration_that_stored_policies_were_trained_on(name):
    stored = expected_in(DGEC)
    problem = Problem.normalised(CartesianOperator(stored["mask"], stored["maps"]), stored["kspace"], 0.01)
    assert relative_error(solve(make_solver(name, "tv"), problem, Schedule(2)).image, stored[f"{name}.image"]) < 1e-3
