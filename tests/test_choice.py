"""What a choice of solver, denoiser and policy stands for, and controllers from outside."""

import shutil
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from helpers import ROOT, make_examples, phantom, relative_error

import tfpnp
import tfpnp.envs
from tfpnp.data.modality import make_modality
from tfpnp.denoisers import load_denoiser
from tfpnp.digests import content_digest
from tfpnp.envs.controller import AgentController
from tfpnp.errors import InputError
from tfpnp.physics import Holes
from tfpnp.solvers import make_solver
from tfpnp.solvers.admm import Admm
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules
from tfpnp.tuning.shipped import policy_file, shipped_policy

HOLDS_A_FUNCTION = """
from tfpnp.denoisers import Denoiser

class Wrapped(Denoiser):
    def __init__(self, function):
        self.function = function

    def __call__(self, image, noise):
        return self.function(image)

def scaling(factor):
    return Wrapped(lambda image: factor * image)
"""


def test_a_denoiser_that_holds_a_function_has_one_identity_in_every_process():
    names = {}
    exec(HOLDS_A_FUNCTION, names)
    program = f"{HOLDS_A_FUNCTION}\nprint(scaling(0.5).identity)"
    elsewhere = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert elsewhere.stdout.strip() == names["scaling"](0.5).identity != names["scaling"](0.6).identity


def test_identities_that_stored_policies_hold_stay_the_same():
    assert load_denoiser("tv").identity == "TotalVariation-a2e25df7ef5e"


def test_digests_see_every_number_and_end_on_cycles():
    long, loop = np.zeros(5000), []
    loop.append(loop)
    assert content_digest([long, loop]) != content_digest([np.eye(1, 5000, 2500)[0], loop])


def test_a_changed_solver_does_not_get_the_shipped_policy():
    class Changed(Admm):
        name = "admm"

    denoiser = load_denoiser("unet")
    shorter = Admm(denoiser)
    shorter.parameters = Admm.parameters[:2]
    assert isinstance(choose_controller(Admm(denoiser), None, None)[1], Policy)
    for solver in (Changed(denoiser), Admm(denoiser, cg_steps=2), shorter):
        assert isinstance(choose_controller(solver, None, None)[1], Schedule)


@pytest.mark.parametrize("path", sorted((tfpnp.ASSETS / "policies").iterdir()), ids=lambda path: path.stem)
def test_each_shipped_policy_is_found_by_what_its_name_says(path):
    modality, domain, solver, denoiser = path.stem.split("-")
    found = shipped_policy(solver, denoiser, modality=modality, domain=domain)
    assert content_digest(found.actor.state_dict()) == content_digest(Policy.load(path).actor.state_dict())


@pytest.mark.parametrize(
    ("modality", "domain", "expected"),
    [
        ("ct", "positive", "unet"),
        ("deblur", "unit", "unet_real"),
        ("ct", "complex", "unet_scans"),
        ("radial", "positive", "unet_scans"),
        ("phase_retrieval", "real", None),
    ],
)
def test_a_modality_without_a_policy_falls_back(modality, domain, expected, tmp_path, monkeypatch):
    source = policy_file("mri", "complex", "admm", "unet")
    monkeypatch.setattr("tfpnp.tuning.shipped.ASSETS", tmp_path)
    (tmp_path / "policies").mkdir()
    for name in ("ct real admm unet", "general real admm unet_real", "mri complex admm unet_scans"):
        shutil.copy(source, policy_file(*name.split()))
    found = shipped_policy("admm", modality=modality, domain=domain)
    assert (found and found.denoiser.identity) == (expected and load_denoiser(expected).identity)


def test_a_subclass_of_a_built_in_modality_gets_its_policies():
    class Mine(type(make_modality("mri"))): ...

    class Other(tfpnp.Modality): ...

    assert (Mine().family, Other().family) == ("mri", "general")


def test_a_policy_for_a_subclass_is_not_taken_for_its_parent(smoothing):
    class Changed(Admm): ...

    policy = Policy.untrained(Changed(smoothing), Rules(), width=4, stops=False)
    with pytest.raises(InputError, match="trained for solver Changed, not admm"):
        choose_controller("admm", None, policy)


def test_a_users_solver_is_built_once(monkeypatch, smoothing):
    built = []

    class Counted(Admm):
        def __init__(self, denoiser):
            built.append(self)
            super().__init__(denoiser)

    monkeypatch.setattr(sys.modules[__name__], "Counted", Counted, raising=False)
    choose_controller(f"{__name__}:Counted", smoothing, None)
    assert len(built) == 1


@pytest.mark.parametrize("real", [False, True])
def test_a_schedule_replays_a_result(real):
    kspace = make_examples(1, (32, 32), coils=1, real=real).problem.measurements[0, 0]
    result = tfpnp.reconstruct(kspace, noise_std=0.01, real=real)
    again = tfpnp.reconstruct(
        kspace, noise_std=0.01, real=real, policy=Schedule(result.iterations, **result.parameters)
    )
    assert relative_error(again.image, result.image) < 1e-5


def test_a_limit_may_fall_within_a_step(smoothing):
    solver = make_solver("admm", smoothing)
    policy = Policy.untrained(solver, Rules(iterations_per_step=5), width=4, stops=False)
    policy.max_iterations = 4
    solution = solve(solver, make_examples().problem, policy)
    assert solution.iterations.tolist() == [4, 4]
    assert solution.parameters["mu"].isfinite().all()


@pytest.mark.parametrize("flat_action", [False, True])
def test_an_outside_agent_does_in_the_solver_what_it_did_in_the_environment(flat_action, smoothing, small_data):
    options = {"flat_action": flat_action, "relative_actions": True, "further_actions": True, "split": "test"}
    env = gymnasium.make("tfpnp/PnP-v0", modality="mri", denoiser=smoothing, data=small_data, device="cpu", **options)
    calls = []

    def act(observation):
        calls.append(observation)
        stop, parameters = len(calls) % 3 == 0, np.sin(observation[:18]) / 2
        return np.r_[stop - 0.5, parameters] if flat_action else {"stop": int(stop), "parameters": parameters}

    controller, examples = AgentController(env, act), []
    dataset = env.unwrapped.vector.dataset
    assert controller.seen
    assert not dataset.fingerprints & controller.seen
    draw = dataset.modality.draw
    dataset.modality.draw = lambda *a, **k: examples.append(draw(*a, **k).simulate()) or examples[-1]
    (observation, _), ended = env.reset(seed=0), False
    while not ended:
        observation, _, ended, _, info = env.step(act(observation))

    solver, _ = choose_controller("admm", None, controller)
    solution = solve(solver, examples[0].problem, controller)
    assert solution.iterations.item() == info["iterations"] == 2
    assert examples[0].psnr(solution.image).item() == pytest.approx(info["psnr"], abs=1e-3)


def test_a_relative_action_of_zero_is_the_default(smoothing, small_data):
    env = gymnasium.make("tfpnp/PnP-v0", denoiser=smoothing, data=small_data, flat_action=True, relative_actions=True)
    controller, problem = AgentController(env, lambda observation: np.zeros(3)), make_examples().problem
    solver = make_solver("admm", smoothing)
    found, expected = (solve(solver, problem, one).image for one in (controller, Schedule(12)))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_any_operator_gets_a_policy_that_copes_with_little_noise_and_large_holes():
    image, operator = phantom((48, 48))[None, None], Holes((torch.rand(1, 1, 48, 48) < 0.3).float())
    measured, for_mri = operator.forward(image), shipped_policy("admm", domain="real")
    general, other = (tfpnp.solve(measured, operator, 0.002, policy=policy).image for policy in (None, for_mri))
    assert relative_error(general, image) < 0.7 * relative_error(other, image)


@pytest.mark.parametrize("noise", [0.02, 0.2])
def test_the_default_policy_takes_the_noise_level_as_a_hint(noise):
    examples = make_examples(2, (48, 48), coils=4, noise=noise, acceleration=3)
    solver, policy = choose_controller("admm", None, None)

    def psnr(controller, factor):
        told = replace(examples.problem, noise_std=factor * examples.problem.noise_std)
        return examples.psnr(solve(solver, told, controller).image).mean()

    assert psnr(policy, 1) > psnr(Schedule(12), 1) - 0.5
    assert psnr(policy, 0.1) > psnr(Schedule(12), 0.1) + 2
