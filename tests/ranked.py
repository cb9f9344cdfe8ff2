"""The gradients of one training step. Under torchrun, each rank takes the batch of its own seed and saves them."""

import sys
from unittest import mock

import numpy as np
import torch

from tfpnp import batches, ranks
from tfpnp.agents.settings import AgentSettings, PolicyTraining
from tfpnp.agents.trainer import PolicyTrainer
from tfpnp.data.dataset import training_sets
from tfpnp.data.settings import DataSettings
from tfpnp.solvers import make_solver
from tfpnp.training import optimisation
from tfpnp.training.denoiser import DenoiserTrainer, DenoiserTraining
from tfpnp.tuning.rules import Rules


def gradients(images, denoiser, seeds):
    """For the joined batches of these seeds, in float32, as they reach the optimisers."""
    shared = {"validation_cases": 1, "device": "cpu", "denoiser": str(denoiser)}
    data, reached = DataSettings(path=str(images), size=32, crop=16, coils=[1, 2]), []

    def record(optimiser, factor):
        reached.append(torch.cat([weight.grad.flatten() for weight in optimiser.param_groups[0]["params"]]))
        return torch.zeros(())

    with (
        mock.patch.object(optimisation, "safe_step", record),
        mock.patch("tfpnp.hardware._cpu_has_bfloat16", return_value=False),
    ):
        trainer = DenoiserTrainer(DenoiserTraining(data=data, **shared), *training_sets(data))
        parts = [trainer._batch(trainer.data, 2, np.random.default_rng(seed)) for seed in seeds]
        with mock.patch.object(trainer, "_batch", return_value=list(map(torch.cat, zip(*parts, strict=True)))):
            trainer.step(0, None, 1.0)

        agent = AgentSettings(width=8, stops=False, denoiser_learning_rate=1e-3)
        settings = PolicyTraining(data=data, agent=agent, rules=Rules(max_steps=2), **shared)
        trainer = PolicyTrainer(settings, make_solver("admm", denoiser), *training_sets(data))
        examples = [trainer.data.draw(np.random.default_rng([seed, i])) for seed in seeds for i in range(2)]
        parts = batches.join_by_layout([batches.Placed(torch.tensor([i]), one) for i, one in enumerate(examples)])
        starts = [batches.Placed(part.places, trainer.learner.task.begin(part.batch)) for part in parts]
        trainer.learner.update_parameters(starts, np.random.default_rng(0), 1.0)
    return {
        "denoiser": torch.cat(reached[:2]),
        "policy": reached[2],
        "denoiser through the solver": torch.cat(reached[3:5]),
    }


if __name__ == "__main__":
    with ranks.joined():
        torch.save(gradients(*sys.argv[1:], [ranks.rank()]), f"{ranks.rank()}.pt")
