import pytest
import torch
from helpers import make_examples

from tfpnp import denoisers, storage
from tfpnp.errors import InputError
from tfpnp.solvers import make_solver
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Schedule
from tfpnp.tuning.loop import solve
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules


@pytest.fixture
def saved(tmp_path, tiny_denoiser):
    policy = Policy.untrained(make_solver("admm", tiny_denoiser), Rules(max_steps=3), width=8, stops=True)
    torch.nn.init.normal_(policy.actor.tuning[-1].weight, std=0.1)
    policy.save(tmp_path / "policy.safetensors")
    return policy, tmp_path / "policy.safetensors"


def test_a_policy_carries_its_denoiser_and_needs_no_shipped_one(saved, tiny_denoiser, monkeypatch):
    policy, path = saved
    problem = make_examples().problem
    expected = solve(make_solver("admm", tiny_denoiser), problem, policy).image
    monkeypatch.setattr(denoisers, "DENOISERS", {})
    solver, loaded = choose_controller("admm", None, path.parent)
    assert torch.equal(solve(solver, problem, loaded).image, expected)


@pytest.mark.parametrize(
    ("solver", "denoiser", "message"),
    [("zero_filled", None, "for solver admm, not zero_filled"), ("admm", "unet", "trained for denoiser unet-")],
)
def test_a_policy_refuses_another_solver_or_denoiser(saved, solver, denoiser, message):
    with pytest.raises(InputError, match=message):
        choose_controller(solver, denoiser, saved[1])


def test_the_shipped_policy_is_used_with_the_shipped_denoiser_only(tiny_denoiser):
    assert isinstance(choose_controller("admm", None, None)[1], Policy)
    assert isinstance(choose_controller("admm", tiny_denoiser, None)[1], Schedule)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_cut_off_file_is_refused(saved, kept):
    content = saved[1].read_bytes()
    saved[1].write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="cut off"):
        Policy.load(saved[1])


def test_pickles_other_kinds_and_later_versions_are_refused(saved, tiny_denoiser, tmp_path, monkeypatch):
    torch.save({"weights": torch.ones(2)}, tmp_path / "pickled.pt")
    with pytest.raises(InputError, match="not a safetensors file"):
        Policy.load(tmp_path / "pickled.pt")
    with pytest.raises(InputError, match="is a denoiser, not a TFPnP policy"):
        Policy.load(tiny_denoiser)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        saved[0].save(saved[1])
    with pytest.raises(InputError, match="format version 99"):
        Policy.load(saved[1])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved):
    policy, path = saved
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), storage.atomic(path) as partial:
        partial.write_bytes(b"half")
        raise KeyboardInterrupt
    policy.actor.tuning[0].bias.data[0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        policy.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("denoiser", "real", "expected"),
    [
        (None, False, "unet_fast"),
        ("unet_scans", False, "unet_scans"),
        (None, True, "unet_real"),
        ("unet", True, "unet"),
        ("unet_real", False, "unet_real"),
    ],
)
def test_each_shipped_denoiser_has_its_policy(denoiser, real, expected):
    solver, policy = choose_controller("admm", denoiser, None, domain="real" if real else "complex")
    assert solver.denoiser.identity == policy.fit.denoiser == denoisers.load_denoiser(expected).identity


def test_a_denoiser_first_used_in_inference_mode_can_still_enter_a_gradient(tiny_denoiser):
    image, noise = make_examples(1).exact, denoisers.Noise(torch.full((1, 1, 1, 1), 0.1))
    with torch.inference_mode():
        denoiser = denoisers.load_denoiser(tiny_denoiser)
        denoiser(image, noise)
    denoiser.precise()(denoiser(image.requires_grad_(), noise), noise).abs().sum().backward()
    assert image.grad.abs().max() > 0
