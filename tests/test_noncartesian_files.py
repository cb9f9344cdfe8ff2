"""Files with a trajectory, from the command line and as data to train on."""

import csv
import shutil
import subprocess

import ismrmrd
import nibabel
import numpy as np
import pytest
from helpers import refusal, relative_error
from scans import header, psnr, readout, samples, simulate, to_kspace, write_cfl, write_ismrmrd
from scipy.io import savemat
from shots import arms, scan, shot_readouts, spokes

from tfpnp.commands import evaluate, reconstruct, train
from tfpnp.data.dataset import Dataset, load_items
from tfpnp.data.modality import make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.errors import InputError
from tfpnp.mri.io.cfl import cfl_array
from tfpnp.mri.io.formats import open_scan
from tfpnp.mri.io.shots import TrajectoryOptions
from tfpnp.tuning.policy import Policy

SHAPE = (32, 24)
SPOKES = spokes(52, SHAPE)
KSPACE, TRUTH = scan(SPOKES, SHAPE, coils=2)
GRIDDING = ("--solver", "zero_filled", "--denoiser", "tv")
HEADER = header((64, 24), SHAPE, (256, 96), (128, 96), trajectory="radial")
WEIGHTS = np.linalg.norm(SPOKES, axis=2, keepdims=True)


def assert_read(opened, index=0, kspace=KSPACE):
    part = opened.read(index)
    assert opened.framing.shape == SHAPE
    assert relative_error(part.kspace, kspace) < 1e-5
    assert relative_error(part.trajectory[..., :2], SPOKES / SHAPE) < 1e-5


@pytest.mark.parametrize(
    ("trajectory", "units"),
    [
        (SPOKES, "cycles per field of view"),
        (SPOKES * [2, 1], "cycles per encoded field of view"),
        (SPOKES / SHAPE, "cycles per pixel"),
        (SPOKES / SHAPE * 2 * np.pi, "radians per pixel"),
        (SPOKES / [0.128, 0.096], "cycles per metre"),
        (np.concatenate([SPOKES / SHAPE, WEIGHTS], 2), "cycles per pixel"),
        (np.concatenate([SPOKES, 0 * WEIGHTS], 2), "cycles per field of view"),
    ],
)
def test_ismrmrd_trajectories_are_read_in_any_usual_units(tmp_path, trajectory, units):
    opened = open_scan(write_ismrmrd(tmp_path / "scan.h5", HEADER, shot_readouts(KSPACE, trajectory)))
    assert units in opened.layout
    assert_read(opened)


def test_an_ismrmrd_stack_of_stars_becomes_placed_slices_with_its_noise_scan(run, tmp_path, capsys):
    slices = [scan(SPOKES, SHAPE, coils=1, seed=seed) for seed in range(4)]
    planes = to_kspace(np.stack([kspace for kspace, _ in slices]), (0,))
    place = {"position": (10, 20, 30), "read_dir": (0, 1, 0), "phase_dir": (1, 0, 0), "slice_dir": (0, 0, 1)}
    readouts = [readout(0.002 * samples(1, 400), ismrmrd.ACQ_IS_NOISE_MEASUREMENT)]
    readouts += [one for z in (2, 0, 3, 1) for one in shot_readouts(planes[z], SPOKES, partition=z, head=place)]
    xml = header((64, 24, 4), (*SHAPE, 4), (256, 96, 20), (128, 96, 20), trajectory="radial")
    run(write_ismrmrd(tmp_path / "scan.h5", xml, readouts), "-o", "image.nii", *GRIDDING)
    printed = capsys.readouterr().out
    assert "stack of 4 radial planes, 52 shots of 64 samples" in printed
    assert float(printed.split("noise ")[1].split(",")[0]) == pytest.approx(0.002, rel=0.1)
    image = nibabel.load("image.nii")
    assert min(psnr(image.get_fdata()[..., z], slices[z][1]) for z in range(4)) > 25
    assert image.header.get_zooms() == (4, 4, 5)
    assert image.affine @ [16, 12, 2, 1] == pytest.approx([-10, -20, 30, 1])


def test_ismrmrd_frames_discards_and_a_trajectory_from_elsewhere(tmp_path):
    padded, path = np.pad(KSPACE, [(0, 0), (0, 0), (3, 0)], "edge"), np.pad(SPOKES, [(0, 0), (3, 0), (0, 0)])
    frames = [shot_readouts((1 + n) * padded, path, repetition=n, head={"discard_pre": 3}) for n in range(2)]
    opened = open_scan(write_ismrmrd(tmp_path / "frames.h5", HEADER, frames[0] + frames[1]))
    assert opened.stack == {"repetition": 2, "slice": 1}
    assert_read(opened, 1, 2 * KSPACE)

    bare = write_ismrmrd(tmp_path / "bare.h5", HEADER, [readout(KSPACE[:, n], line=n) for n in reversed(range(52))])
    np.save(tmp_path / "traj.npy", SPOKES)
    assert_read(open_scan(bare, trajectory=TrajectoryOptions(tmp_path / "traj.npy")))
    with pytest.raises(InputError, match=r"radial, but it does not hold.*--trajectory"):
        open_scan(bare)


@pytest.mark.parametrize(
    ("trajectory", "message"),
    [
        (np.concatenate([SPOKES, SPOKES[::-1, :, :1]], 2), "3-D"),
        (SPOKES * 1000, "none of the usual units"),
        (SPOKES * np.nan, "NaN"),
    ],
)
def test_bad_ismrmrd_trajectories_are_refused(call, tmp_path, trajectory, message):
    path = write_ismrmrd(tmp_path / "scan.h5", HEADER, shot_readouts(KSPACE, trajectory))
    assert message in refusal(call, reconstruct, path, "-o", "image.npy", *GRIDDING)


def test_a_header_whose_matrix_counts_samples_and_shots_does_not_give_the_size(tmp_path):
    readouts = shot_readouts(KSPACE, SPOKES)
    assert_read(open_scan(write_ismrmrd(tmp_path / "radial.h5", header((64, 52), trajectory="radial"), readouts)))
    default = write_ismrmrd(tmp_path / "default.h5", header((64, 52)), readouts)
    assert_read(open_scan(default, trajectory=TrajectoryOptions(shape=SHAPE)))
    with pytest.raises(InputError, match=r"counts samples and shots.*--shape"):
        open_scan(default)


def test_arrays_are_matched_with_their_trajectory_in_any_usual_order(tmp_path):
    np.savez(tmp_path / "both.npz", kspace=np.stack([KSPACE, 2 * KSPACE]), trajectory=SPOKES / SHAPE, shape=SHAPE)
    assert_read(open_scan(tmp_path / "both.npz"), 1, 2 * KSPACE)
    savemat(tmp_path / "both.mat", {"data": KSPACE.T, "traj": (SPOKES @ [1, 1j]).T})
    assert_read(open_scan(tmp_path / "both.mat"))
    np.save(tmp_path / "traj.npy", SPOKES.T)
    for kspace, axes in ((KSPACE.transpose(1, 2, 0), None), (KSPACE.transpose(1, 0, 2), "shot,coil,sample")):
        np.save(tmp_path / "kspace.npy", kspace)
        assert_read(open_scan(tmp_path / "kspace.npy", axes=axes, trajectory=TrajectoryOptions(tmp_path / "traj.npy")))
    np.save(tmp_path / "kspace.npy", KSPACE[:, 1:])
    with pytest.raises(InputError, match="64 samples × 52 shots does not fit k-space of shape"):
        open_scan(tmp_path / "kspace.npy", trajectory=TrajectoryOptions(tmp_path / "traj.npy"))


def test_barts_frames_have_their_own_trajectories_and_its_planes_become_slices(tmp_path):
    paths = np.pad(np.stack([SPOKES[::-1], SPOKES]), [(0, 0), (0, 0), (0, 0), (0, 1)])
    for axis, stack in ((10, {"time": 2, "slice": 1}), (13, {"slice": 2})):
        kspace = np.stack([KSPACE[:, ::-1], KSPACE])
        if axis == 13:
            paths[0], kspace = paths[1] - [0, 0, 1], to_kspace(np.stack([0 * KSPACE, KSPACE]), (0,))
        write_cfl(tmp_path / "traj.cfl", np.expand_dims(paths.T, tuple(range(3, axis))))
        write_cfl(tmp_path / "kspace.cfl", np.expand_dims(kspace.T, (0, *range(4, axis))))
        opened = open_scan(tmp_path / "kspace", trajectory=TrajectoryOptions(tmp_path / "traj"))
        assert opened.stack == stack
        assert_read(opened, 1)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_a_folder_that_bart_wrote_gives_barts_phantom(run, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    for command in (
        "traj -r -G -x 64 -y 60 wide",
        "scale 0.5 wide in/traj",
        "traj -r -G -x 64 -y 60 -O -q 1:0.5:0 moved",
        "scale 0.5 moved true",
        "phantom -k -s 3 -t true in/kspace",
        "phantom -k -s 3 -x 32 full",
        "fft -i -u 3 full coils",
        "rss 8 coils truth",
    ):
        subprocess.run(["bart", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    arguments = ("in", "-o", "out", "--format", "cfl", "--trajectory", "in/traj", "--solver", "cg_sense")
    run(*arguments)
    assert "for 32 × 32 pixels" in capsys.readouterr().out
    image, truth = (abs(cfl_array(tmp_path / name).whole().squeeze()) for name in ("out/kspace.cfl", "truth.cfl"))
    assert psnr(image, truth) > 24
    run(*arguments)
    assert "skipped 1 of 1 scans" in capsys.readouterr().out


def test_a_spiral_is_written_with_its_extras_at_the_size_asked_for(run, tmp_path, capsys):
    trajectory = arms(6, SHAPE, 3)
    kspace, truth = scan(trajectory, SHAPE, coils=2)
    np.savez("scan.npz", kspace=kspace, trajectory=trajectory * 2 * np.pi / SHAPE)
    run("scan.npz", "-o", "image.npy", "--shape", "32x24", "--save-maps", "--save-phase", *GRIDDING)
    assert "spiral, 6 shots of 288 samples in radians per pixel (±π), for 32 × 24 pixels" in capsys.readouterr().out
    assert psnr(np.load("image.npy"), truth) > 25
    assert np.load("image_maps.npy").shape == (1, 2, *SHAPE)


def test_full_scans_of_either_kind_give_problems_with_a_reference(tmp_path):
    np.savez(tmp_path / "radial.npz", kspace=KSPACE, trajectory=SPOKES)
    np.save(tmp_path / "cartesian.npy", simulate(SHAPE, coils=2)[0])
    modality = make_modality("radial", DataSettings(acceleration=[2, 2], conditions={"trajectory": "golden"}))
    for case in Dataset(load_items(tmp_path, modality), modality).cases(2):
        example = case.example
        assert example.problem.measurements.shape[2] in (25, 26)
        assert example.psnr(example.problem.zero_filled) > 20
    with pytest.raises(InputError, match="modality=radial"):
        load_items(tmp_path, make_modality("mri"))


def test_undersampled_scans_train_and_are_evaluated_on_held_out_shots(call, tiny, tmp_path):
    (tmp_path / "scans").mkdir()
    trajectory = arms(4, SHAPE, 2)
    for seed in range(3):
        np.savez(f"scans/{seed}.npz", kspace=scan(trajectory, SHAPE, coils=1, seed=seed)[0], trajectory=trajectory)
    call(train, *tiny, "modality=spiral", "data.path=scans", "reward=held_out", "hydra.run.dir=run")
    assert Policy.load(tmp_path / "run").fit.modality == "spiral"
    few = ("data.path=scans", "cases=1", "validation_cases=1", "baselines=[classical]")
    call(evaluate, "policy=run", *few, "hydra.run.dir=report")
    with (tmp_path / "report/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["method"] for row in rows} == {"gridding", "cg_sense", "learned"}
    assert {row["trajectory"] for row in rows} == {"stored"}
