"""The programs in examples/ and the Python in the docs run, and every solver can be trained."""

import re
import runpy
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT
from scans import every_other_line, simulate

from tfpnp.agents.settings import AgentSettings
from tfpnp.agents.trainer import PolicyTraining, make_trainer, train_policy
from tfpnp.denoisers import TotalVariation
from tfpnp.solvers import SOLVERS, make_solver
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules

PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("kspace.npy", every_other_line(simulate()[0]))
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, names)


def test_ppo_trains_on_the_flat_action_and_ends_in_a_report(tmp_path):
    model = runpy.run_path(str(ROOT / "examples/ppo.py"))["main"](128, tmp_path, baselines=["zero_filled"], cases=2)
    assert (tmp_path / "results.csv").read_text().count("learned") == 2
    assert model.num_timesteps == 128
    assert all(weight.isfinite().all() for weight in model.policy.parameters())


@pytest.mark.parametrize("name", [name for name, solver in SOLVERS.items() if solver.parameters])
def test_one_update_moves_every_solvers_policy(name, small_data, smoothing, rng, tmp_path):
    agent = AgentSettings(width=8, batch_size=2, episodes=2, replays=1)
    settings = PolicyTraining(validation_cases=1, data=small_data, agent=agent, rules=Rules(max_steps=2))
    trainer = make_trainer(settings, tmp_path, make_solver(name, smoothing))
    assert all(value.isfinite() for value in trainer.step(0, rng, 1.0).values())
    assert trainer.policy.actor.tuning[-1].weight.abs().max() > 0


class NoGradient(TotalVariation):
    differentiable = False

    def __call__(self, image, noise):
        return super().__call__(image, noise).detach()


@pytest.mark.parametrize("kind", [TotalVariation, NoGradient])
def test_a_users_solver_learns_a_policy_with_or_without_a_gradient(kind, small_data, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    solver = make_solver("own_solver:HeavyBall", kind(strength=0.2, steps=3))
    data = replace(small_data, coils=[1], masks=["points"], acceleration=[2, 2], noise=[0.01, 0.01])
    agent = AgentSettings(width=16, replays=1, learning_rate=1e-2, stops=False)
    settings = PolicyTraining(1, 40, 4, seed=1, data=data, agent=agent, rules=Rules(max_steps=3))
    first = train_policy(replace(settings, agent=replace(agent, learning_rate=1e-9)), tmp_path / "untrained", solver)
    assert train_policy(replace(settings, steps=40), tmp_path / "trained", solver) > first + 1
    assert Policy.load(tmp_path / "trained").fit.solver == "heavy_ball"
