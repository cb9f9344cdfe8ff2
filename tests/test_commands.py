"""The Hydra commands, as a user runs them."""

import csv
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import ROOT, refusal, state
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tfpnp import storage
from tfpnp.agents import losses
from tfpnp.commands import evaluate, train, train_denoiser
from tfpnp.tuning.policy import Policy


def test_train_then_evaluate_in_folders_with_awkward_names(call, tiny, image_folder, tmp_path, capsys):
    data, run = shutil.copytree(image_folder, tmp_path / "scans (1), a=é's ${x}"), tmp_path / "run 1,b=ü"
    call(train, *tiny, f"data.path={data}", f"hydra.run.dir={run}")
    call(train, f"resume={run}", "steps=3")
    assert state(run)[0]["position"]["step"] == 3
    tags = EventAccumulator(str(run)).Reload().Tags()
    wanted = {"episodes/return", "episodes/psnr", "episodes/iterations", "losses/critic", "gradient_norms/tuning"}
    assert wanted | {"throughput/passes_per_second", "validation/psnr"} <= set(tags["scalars"])
    assert {"validation/schedules", "validation/case_0"} <= set(tags["images"])

    quick = ["data.size=32", "data.coils=[1]", "cases=4", "validation_cases=1"]
    call(evaluate, f"policy={run}", f"data.path={data}", *quick)
    (table,) = tmp_path.glob("outputs/evaluate/*/results.csv")
    rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
    assert {"learned", "tuned_constant"} <= {row["method"] for row in rows}
    assert len({row["subject"] for row in rows}) == 1  # The one that training held out.
    assert "tuned_constant" in capsys.readouterr().out


def test_a_sweep_trains_every_agent(call, tiny, tmp_path):
    call(train, "-m", *tiny, "agent=model_free,model_based,paper", "hydra.sweep.dir=sweep")
    free, based, paper = (Policy.load(tmp_path / "sweep" / str(job)) for job in range(3))
    assert (free.actor.stops, based.actor.stops) == (True, False)
    assert (paper.rules.observation, paper.rules.iterations_per_step) == ("images", 5)
    for job in range(3):
        assert state(tmp_path / "sweep" / str(job))[1]["actor.tuning.0.weight"].isfinite().all()


def test_the_denoiser_job_runs(call, image_folder, tmp_path):
    call(train_denoiser, f"data.path={image_folder}", "steps=2", "widths=[8,8]", "data.crop=16", "hydra.run.dir=run")
    assert storage.load(tmp_path / "run/denoiser.safetensors", "denoiser")[0]["architecture"]["widths"] == [8, 8]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_weights(call, tiny, stop, tmp_path):
    arguments, broken = [*tiny, "steps=18"], tmp_path / "broken"
    command = [sys.executable, ROOT / "train.py", *arguments, f"hydra.run.dir={broken}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A shell's background jobs ignore SIGINT, and pass that on to their children.
    with subprocess.Popen(command, **quiet, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not (broken / "checkpoint.safetensors").exists() or state(broken)[0]["position"]["step"] < 6:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(stop)
    assert process.returncode != 0
    assert state(broken)[0]["position"]["step"] < 18
    call(train, f"resume={broken}")
    call(train, *arguments, "hydra.run.dir=whole")
    torch.testing.assert_close(state(broken)[1], state(tmp_path / "whole")[1], rtol=0, atol=0)
    assert (broken / "policy.safetensors").read_bytes() == (tmp_path / "whole/policy.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("command", "argument", "message"),
    [
        (train, "data.path=nowhere", "nowhere does not exist"),
        (train, "stepz=3", "stepz"),
        (train, "+agent.stepz=3", "stepz"),
        (train, "steps=many", "many"),
        (train, "steps=0", "steps must be at least 1"),
        (train, "agent=best", "choose from: default"),
        (train, "solver=magic", "unknown solver 'magic'"),
        (train, "solver=zero_filled", "no parameters"),
        (train, "data.masks=[spiral]", "spiral"),
        (train, "device=abacus", "abacus"),
        (train, "resume=nowhere", "no such file"),
        (evaluate, "policy=nowhere", "no such file"),
        (evaluate, "baselines=[guess]", "unknown baseline"),
    ],
)
def test_bad_settings_get_one_line(call, command, argument, message, capsys):
    assert message in refusal(call, command, "data.size=16", argument)
    assert not capsys.readouterr().err


def test_a_sweep_goes_on_after_a_bad_job(call, tiny, tmp_path):
    assert "unknown solver" in refusal(call, train, "-m", *tiny, "solver=magic,admm", "hydra.sweep.dir=sweep")
    assert (tmp_path / "sweep/1/policy.safetensors").exists()


def test_a_run_is_never_resumed_with_other_settings_or_from_a_cut_off_checkpoint(call, tiny, tmp_path):
    call(train, *tiny, "hydra.run.dir=run")
    assert "seed was 0, now 1" in refusal(call, train, "resume=run", "seed=1")
    checkpoint = tmp_path / "run/checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert "cut off" in refusal(call, train, *tiny, "hydra.run.dir=run")


def test_a_loss_that_is_not_finite_stops_the_run_and_is_not_saved(call, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(losses, "stop_loss", lambda logit, *_: logit.sum() * torch.nan)
    assert "losses/stopping became nan" in refusal(call, train, *tiny, "hydra.run.dir=run")
    assert state(tmp_path / "run")[0]["position"]["step"] == 0
    assert all(weight.isfinite().all() for weight in Policy.load(tmp_path / "run").actor.parameters())


@pytest.mark.parametrize("command", ["reconstruct", "train", "train_denoiser", "evaluate"])
def test_help_needs_no_torch(command):
    program = f"import sys; sys.modules['torch'] = None; from tfpnp.commands.{command} import main; main()"
    shown = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True, check=True)
    assert "device" in shown.stdout
