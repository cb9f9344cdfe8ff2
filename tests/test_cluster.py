"""Two gloo ranks under torchrun, and sweeps through submitit, all on this machine."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, make_examples, state
from ranked import gradients

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


def start(arguments, folder):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    with (folder / "log.txt").open("w") as log:
        return subprocess.Popen(list(map(str, arguments)), cwd=folder, env=environment, stdout=log, stderr=log)


def finish(process, folder, status=0):
    try:
        found = process.wait(240)
    finally:
        process.terminate()
    log = (folder / "log.txt").read_text()
    assert found == status, log
    return log


def wait_for_step(process, folder, pattern):
    """The first run folder whose checkpoint is past step 0."""
    while process.poll() is None:
        for path in folder.glob(f"{pattern}/checkpoint.safetensors"):
            if state(path.parent)[0]["position"]["step"]:
                return path.parent
        time.sleep(0.05)
    pytest.fail((folder / "log.txt").read_text())


def children(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


def test_gradients_equal_those_of_one_process_on_the_joined_batch(image_folder, tiny_denoiser, tmp_path):
    finish(start([*TORCHRUN, ROOT / "tests" / "ranked.py", image_folder, tiny_denoiser], tmp_path), tmp_path)
    joined, alone = (gradients(image_folder, tiny_denoiser, seeds) for seeds in ([0, 1], [0]))
    assert joined.keys() == {"denoiser", "policy", "denoiser through the solver"}
    for rank in range(2):
        for name, found in torch.load(tmp_path / f"{rank}.pt").items():
            error = (found - joined[name]).norm()
            assert error < 1e-3 * joined[name].norm() < (alone[name] - joined[name]).norm() / 10, name


def test_a_run_goes_on_after_a_rank_is_killed(tiny, tmp_path):
    command = [*TORCHRUN, "--max-restarts=1", ROOT / "train.py", *tiny, "steps=36", "agent.denoiser_learning_rate=1e-3"]
    finish(start([*command, "hydra.run.dir=unbroken"], tmp_path), tmp_path)
    process = start(command, tmp_path)
    run = wait_for_step(process, tmp_path, "outputs/train/*")
    os.kill(children(process.pid)[-1], signal.SIGKILL)
    assert finish(process, tmp_path).count("Resuming from step") == 1
    assert list(run.parent.iterdir()) == [run]
    (description, resumed), (expected, unbroken) = state(run), state(tmp_path / "unbroken")
    assert description["position"] == expected["position"]
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)


def test_evaluation_is_shared_out_and_written_once(image_folder, tmp_path):
    data = [f"data.path={image_folder}", "data.size=24", "data.coils=[1]", "cases=5", "validation_cases=3"]
    command = [ROOT / "evaluate.py", *data, "solver=hqs", "denoiser=soft_threshold", "baselines=[tuned_constant]"]
    finish(start([*TORCHRUN, *command], tmp_path), tmp_path)
    finish(start([sys.executable, *command, "hydra.run.dir=alone"], tmp_path), tmp_path)
    (run,) = (tmp_path / "outputs" / "evaluate").iterdir()
    shared, alone = (
        list(csv.DictReader((f / "results.csv").read_text().splitlines())) for f in (run, tmp_path / "alone")
    )
    assert [row["case"] for row in shared] == [row["case"] for row in alone]
    assert [float(row["psnr"]) for row in shared] == pytest.approx([float(row["psnr"]) for row in alone], abs=1e-3)
    assert len(shared) == 5
    assert (run / "report.html").exists()


def test_a_folder_is_shared_out_and_a_bad_file_stops_no_rank(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "bcde":
        np.save(tmp_path / "scans" / name, make_examples(1, coils=1, seed=ord(name)).problem.measurements[0, 0])
    (tmp_path / "scans" / "a.npy").write_text("not a scan")
    program = ["--no-python", sys.executable, "-c", "from tfpnp.commands.reconstruct import main; main()"]
    log = finish(start([*TORCHRUN, *program, "scans", "-o", "images", "--solver=l1_fista"], tmp_path), tmp_path, 1)
    assert sorted(path.name for path in (tmp_path / "images").iterdir()) == [f"{name}.nii.gz" for name in "bcde"]
    assert all(log.count(f"images/{name}.nii.gz") == 1 for name in "bcde")
    assert "1 of 5 files failed" in log


def test_a_requeued_job_of_a_sweep_resumes_by_itself(tiny, tmp_path):
    sweep = ["-m", "hydra/launcher=submitit_local", "seed=3"]
    process = start([sys.executable, ROOT / "train.py", *sweep, *tiny[:-4], "steps=36", *tiny[-3:]], tmp_path)
    run = wait_for_step(process, tmp_path, "outputs/train/sweep_*/0")
    (log,) = (run.parent / ".submitit").glob("*/*_log.out")
    (job,) = children(log.name.partition("_")[0])  # A local job's id is its controller's process id.
    os.kill(job, signal.SIGUSR2)  # As Slurm warns a job that its time is up.
    finish(process, tmp_path)
    assert "Resuming from step" in (run / "train.log").read_text()
    assert state(run)[0]["position"]["step"] == 36
    assert list(run.parent.parent.iterdir()) == [run.parent]
