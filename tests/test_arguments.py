"""Resuming, Hydra's flags, and the commands that a run prints."""

import shlex
import sys
from pathlib import Path

import pytest
from helpers import refusal, state

from tfpnp.agents import trainer
from tfpnp.commands import evaluate, jobs, train
from tfpnp.commands.arguments import Arguments
from tfpnp.training.run import exclusive

OWN = """
from tfpnp.denoisers import TotalVariation
from tfpnp.modalities.holes import Inpaint
from tfpnp.solvers.hqs import Hqs

class Gaps(Inpaint): ...
class Splitting(Hqs): ...
denoiser = TotalVariation(steps=2)
"""


def printed(folder, start):
    (line,) = (line for line in (folder / "train.log").read_text().splitlines() if line.startswith(start))
    return shlex.split(line.partition(": ")[2])[1:]


@pytest.mark.parametrize("change", ["data=scans", "agent=joint", "modality=deblur"])
def test_a_config_group_cannot_change_a_resumed_run(call, tiny, change):
    call(train, *tiny, "hydra.run.dir=run")
    assert "other settings" in refusal(call, train, "resume=run", change)


def test_flags_may_stand_anywhere_and_a_sweep_resumes_too(call, tiny, tmp_path, capsys):
    call(train, *tiny, "seed=7", "hydra.run.dir=run")
    call(train, "steps=5", "--cfg", "job", "resume=run", "validate_every=9")
    assert {"seed: 7", "steps: 5", "validate_every: 9"} <= set(capsys.readouterr().out.splitlines())
    call(train, "-m", "resume=run", "steps=3")
    assert state(tmp_path / "run")[0]["position"]["step"] == 3
    assert "Resuming from step 2" in (tmp_path / "run/train.log").read_text()


def test_lists_are_swept_under_either_way_of_asking():
    for asking in ("-m", "hydra.mode=MULTIRUN"):
        assert "denoiser=tv,wavelet" in Arguments.parse([asking, "denoiser=tv,wavelet"]).overrides
    assert Arguments.parse(["denoiser=a,b", "policy=[a,b]"]).overrides == ["denoiser='a,b'", "policy=[a,b]"]


def test_other_ranks_overrides_come_before_the_flags(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "x")
    monkeypatch.setenv("RANK", "1")
    words = Arguments.parse(["seed=1", "--config-dir", "mine"]).for_hydra("train")
    assert (words[:2], words[-2:]) == (["seed=1", "hydra.run.dir=."], ["--config-dir", "mine"])


def test_the_printed_command_resumes_a_run_that_has_no_checkpoint_yet(call, tiny, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(trainer, "run", interrupted)
        call(train, *tiny, "seed=3", "hydra.run.dir=run")
    call(train, *printed(tmp_path / "run", "If interrupted"))
    assert state(tmp_path / "run")[0]["settings"]["seed"] == 3


def test_a_users_own_code_is_imported_only_when_it_is_named(call, tiny, tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", list(sys.path))
    own = ["modality=own_parts:Gaps", "solver=own_parts:Splitting", "denoiser=own_parts:denoiser"]
    call(train, *tiny, *own, "data.conditions.missing=[0.2,0.25]", "data.noise=[0.02,0.02]", "hydra.run.dir=run")
    resume, compare = (printed(tmp_path / "run", start) for start in ("If interrupted", "Compare it"))
    del sys.modules["own_parts"]
    assert "add modality=own_parts:Gaps solver=" in refusal(call, train, "resume=run")
    assert "Splitting" in refusal(call, evaluate, "policy=run", "modality=inpaint")
    assert "own_parts" not in sys.modules

    call(train, *resume, "steps=3")
    call(evaluate, *compare, "baselines=[zero_filled]", "cases=2", "hydra.run.dir=report")
    header, *rows = (line.split(",") for line in Path("report/results.csv").read_text().splitlines())
    assert all(0.2 <= float(row[header.index("missing")]) <= 0.25 for row in rows)
    assert {row[header.index("noise")] for row in rows} == {"0.02"}


def test_a_second_training_in_one_folder_is_refused(call, tiny, tmp_path):
    with exclusive(tmp_path / "run"):
        assert "another training is running" in refusal(call, train, *tiny, "hydra.run.dir=run")


def test_broken_yaml_gets_one_line(call, tmp_path):
    (tmp_path / "mine/agent").mkdir(parents=True)
    (tmp_path / "mine/agent/broken.yaml").write_text("width: [1\nstops: true")
    assert "broken.yaml" in refusal(call, train, "--config-dir", "mine", "agent=broken")


def test_a_sweeper_that_minimises_finds_the_best_score(call, monkeypatch):
    returned = []
    real_main = jobs.hydra.main

    def recording(*arguments, **options):
        return lambda task: real_main(*arguments, **options)(lambda config: returned.append(task(config)))

    monkeypatch.setattr(jobs.hydra, "main", recording)
    monkeypatch.setattr(trainer, "train_policy", lambda settings, folder: 30.0 + settings.seed)
    call(train, "-m", "seed=0,1")
    assert returned == [-30, -31]
