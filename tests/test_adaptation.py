"""Fine-tuning the denoiser on the measurements at hand."""

import pytest
import torch
import torch.nn.functional as F
from helpers import make_examples, phantom
from torch import nn

import tfpnp
from tfpnp import batches
from tfpnp.denoisers import ModuleDenoiser, load_denoiser
from tfpnp.digests import digest
from tfpnp.physics import Holes
from tfpnp.solvers import make_solver
from tfpnp.training import adaptation
from tfpnp.training.adaptation import adapt_denoiser, representatives
from tfpnp.tuning.controllers import Schedule

IMAGE = phantom((32, 32))[None, None]
HOLES = Holes((torch.rand(IMAGE.shape, generator=torch.Generator().manual_seed(0)) < 0.6).float())


class Smoother(nn.Module):
    """Its one weight says how much it smooths, and starts far too low."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(0.0005))

    def forward(self, image, sigma):
        return image + 300 * self.weight * (F.avg_pool2d(image, 3, 1, 1) - image)


def error(result):
    return float((result.image - IMAGE).square().mean())


def test_adapting_improves_a_copy_of_a_users_module():
    module = Smoother().requires_grad_(False)
    options = {"denoiser": ModuleDenoiser(module), "policy": Schedule(3, mu=0.1)}
    plain, adapted = (tfpnp.solve(HOLES.forward(IMAGE), HOLES, 0.01, adapt=adapt, **options) for adapt in (False, True))
    assert error(adapted) < 0.5 * error(plain)
    assert module.weight == 0.0005
    assert not module.weight.requires_grad


def test_the_shipped_policy_drives_a_tuned_copy_of_its_denoiser(monkeypatch):
    monkeypatch.setattr(adaptation, "ROUNDS", 1)
    stripes = 0.5 + 0.5 * torch.sin(2.2 * torch.arange(32.0)).expand(1, 1, 32, 32)
    shipped = load_denoiser("unet_real")
    before = digest(shipped.weights)
    with torch.inference_mode():
        results = [tfpnp.solve(HOLES.forward(stripes), HOLES, 0.01, adapt=adapt) for adapt in (False, True)]
    plain, adapted = ((result.image - stripes).norm() for result in results)
    assert adapted < plain
    assert digest(shipped.weights) == before


def test_training_that_does_harm_is_thrown_away(monkeypatch, device):
    monkeypatch.setattr(adaptation, "LEARNING_RATE", 0.05)
    problem = batches.to_device(make_examples(1).problem, device)
    solver, schedule = make_solver("admm", load_denoiser("unet")), Schedule(2)
    assert adapt_denoiser(solver, schedule, [problem]) == (solver, schedule)


def test_a_large_stack_adapts_on_a_few_slices_spread_through_it():
    assert representatives(1) == [0]
    assert representatives(3) == [0, 1, 2]
    assert representatives(800) == [100, 300, 500, 700]


@pytest.mark.parametrize(
    ("options", "message"), [({"denoiser": "tv"}, "TotalVariation has no weights"), ({"solver": "zero_filled"}, "none")]
)
def test_nothing_to_fine_tune_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tfpnp.solve(HOLES.forward(IMAGE), HOLES, 0.01, adapt=True, **options)
