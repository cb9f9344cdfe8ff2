import os
import sys
from functools import partial

import numpy as np
import pytest
import torch
from helpers import SmoothingDenoiser, phantom
from hypothesis import settings
from PIL import Image

from tfpnp.commands import reconstruct
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import LearnedDenoiser
from tfpnp.denoisers.networks import UNet

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# The tests run in two processes, so each has one thread, as do the commands that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["TFPNP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return torch.device(request.param)


@pytest.fixture
def call(monkeypatch, tmp_path):
    def call(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        command.main()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    return call


@pytest.fixture
def run(call):
    """tfpnp-reconstruct, in the test's own folder."""
    return partial(call, reconstruct)


@pytest.fixture
def smoothing():
    return SmoothingDenoiser()


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for subject in range(5):
        for index in range(2):
            image = phantom((32, 32), seed=2 * subject + index).numpy()
            Image.fromarray((255 * image).astype(np.uint8)).save(folder / f"subject{subject}_{index}.png")
    return folder


@pytest.fixture
def small_data(image_folder):
    return DataSettings(path=str(image_folder), size=32, coils=[1, 3])


@pytest.fixture(scope="session")
def tiny_denoiser(tmp_path_factory):
    """The file of a very small network that changes its input a little."""
    torch.manual_seed(1)
    network = UNet([8, 8], 1)
    torch.nn.init.normal_(network.tail.weight, std=0.01)
    path = tmp_path_factory.mktemp("denoiser") / "tiny.safetensors"
    LearnedDenoiser(network.architecture, network.state_dict()).save(path)
    return path


@pytest.fixture(scope="session")
def tiny(image_folder, tiny_denoiser):
    """Overrides for a training run of a few seconds."""
    data = [
        f"data.path={image_folder}",
        "data.size=32",
        "data.crop=16",
        "data.coils=[1,2]",
        f"denoiser={tiny_denoiser}",
    ]
    agent = ["agent.width=8", "agent.batch_size=2", "agent.episodes=2", "agent.replays=1", "rules.max_steps=2"]
    return [*data, *agent, "steps=2", "validate_every=6", "validation_cases=1", "device=cpu"]
