"""What keeps the work fit for a GPU, as far as a CPU can tell."""

import subprocess
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from helpers import ROOT

import tfpnp.envs  # noqa: F401
from tfpnp import hardware, ranks
from tfpnp.errors import InputError


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the stand-in uses private parts of torch 2.13")
def test_the_budgets_of_launches_and_waits():
    """The stand-in cannot be uninstalled, and must come before the first backward pass."""
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", "tests/on_standin.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_the_transition_compiles_as_one_graph_with_the_same_result(small_data, tiny_denoiser, rng, monkeypatch):
    graphs, real_compile = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function, **_: real_compile(function, fullgraph=True, backend=backend))
    small_data.coils = [3]
    options = {"data": small_data, "denoiser": tiny_denoiser, "further_actions": True, "device": "cpu"}
    plain, compiled = (gymnasium.make_vec("tfpnp/PnP-v0", 2, compile=switch, **options) for switch in (False, True))
    (part,) = plain.dataset.draw_many(2, rng, torch.device("cpu"))
    action = (0.2 * torch.randn(2, plain.task.actions.size)).requires_grad_()
    results = []
    for envs in (plain, compiled, compiled):  # The first call only warms up.
        after, reward, ended = envs.task.transition(envs.task.begin(part.batch), action)
        results.append((after.scored, reward, ended, *torch.autograd.grad(reward.sum(), action)))
    assert len(graphs) == 1
    torch.testing.assert_close(results[2], results[0])


def test_what_cannot_work_is_refused_in_one_line(small_data, monkeypatch):
    with pytest.raises(InputError, match="use device 'cpu'"):
        hardware.choose_device("mps")
    with pytest.raises(InputError, match="cuda_graphs needs a CUDA device"):
        gymnasium.make_vec("tfpnp/PnP-v0", 1, data=small_data, cuda_graphs=True, device="cpu")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="2 ranks cannot share 1 GPUs"):
        ranks.require_own_gpu()


def test_a_download_keeps_values_shapes_and_types():
    tensors = [torch.randn(2, 3), torch.tensor([True, False]), torch.tensor([7, 100_000])]
    for tensor, array in zip(tensors, hardware.download(tensors), strict=True):
        np.testing.assert_array_equal(array, tensor.numpy(), strict=True)


def test_batches_follow_the_coil_count_and_the_cards_memory(monkeypatch):
    def slices(coils, gibibytes):
        card = SimpleNamespace(total_memory=gibibytes * 2**30)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
        return hardware.pixels_per_batch(torch.device("cuda"), coils) // 320**2

    assert 1 <= slices(32, 8) < slices(8, 8) < slices(8, 40)
