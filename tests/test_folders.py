import errno
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from scans import DIRECT, simulate

from tfpnp.commands.reconstruct import FORMATS
from tfpnp.data.folders import find_files
from tfpnp.mri.io import writers

KSPACE = np.stack([simulate((16, 16), 1, seed=seed)[0] for seed in range(3)])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        np.save(tmp_path / f"in/{name}.npy", KSPACE)
    return tmp_path / "in"


def written():
    return {path.name: path.stat().st_mtime_ns for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_rerun_does_only_what_is_left(run, folder, suffix, capsys):
    line = (folder, "-o", "out", "--format", suffix, *DIRECT)
    run(*line)
    before = written()
    np.save(folder / "c.npy", KSPACE)
    run(*line)
    assert before.items() < written().items()
    assert "skipped 2 of 3 scans" in capsys.readouterr().out


def test_a_rerun_neither_keeps_nor_replaces_what_other_data_or_options_made(run, folder, capsys):
    run(folder, "-o", "out", *DIRECT)
    before = written()
    with pytest.raises(SystemExit, match="2 of 2 files failed"):
        run(folder, "-o", "out")
    np.save(folder / "a.npy", 2 * KSPACE)
    with pytest.raises(SystemExit, match="1 of 2 files failed"):
        run(folder, "-o", "out", *DIRECT)
    assert capsys.readouterr().err.count("other data or with other options; give --overwrite") == 3
    assert written() == before


def test_another_programs_file_does_not_pass_for_a_finished_image(run, folder):
    Path("out").mkdir()
    np.save("out/a.npy", np.ones(3))
    Path("out/a.npy.json").write_text("{}")
    with pytest.raises(SystemExit, match="1 of 2 files failed"):
        run(folder, "-o", "out", "--format", "npy", *DIRECT)
    assert np.load("out/a.npy").shape == (3,)


@pytest.mark.parametrize("suffix", ["cfl", "npy", "dcm"])
def test_a_kill_between_renames_does_not_block_the_rerun(run, folder, suffix, monkeypatch):
    line, rename = (folder, "-o", "out", "--format", suffix, *DIRECT), Path.replace

    def killed_after_one(path, target):
        rename(path, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed_after_one)
        with pytest.raises(SystemExit):
            run(*line)
    assert len(written()) == 1
    run(*line)
    assert len(written()) == {"cfl": 6, "npy": 4, "dcm": 6}[suffix]


def test_a_shorter_series_leaves_none_of_the_one_it_replaces(run, folder):
    run(folder / "a.npy", "-o", "out/", "--format", "dcm", *DIRECT)
    np.save(folder / "a.npy", KSPACE[:2])
    run(folder / "a.npy", "-o", "out/", "--format", "dcm", "--overwrite", *DIRECT)
    assert sorted(written()) == ["a.0001.dcm", "a.0002.dcm"]


def test_outputs_that_would_replace_each_other_are_refused(run, folder):
    np.save(folder / "a_phase.npy", KSPACE)
    with pytest.raises(SystemExit, match="each other"):
        run(folder, "-o", "out", "--save-phase", *DIRECT)


def test_links_are_followed_once(folder, tmp_path):
    for place in (tmp_path / "other", folder / "real"):
        place.mkdir()
        (place / "c.npy").touch()
    for name, target in {"linked": tmp_path / "other", "loop": folder, "alias": folder / "real"}.items():
        (folder / name).symlink_to(target)
    found = [file.relative_to(folder).as_posix() for file in find_files(folder, (".npy",))]
    assert found == ["a.npy", "b.npy", "linked/c.npy", "real/c.npy"]


def test_skipped_files_are_counted_and_vendors_files_get_their_converter(run, folder, capsys):
    for name in ("notes.txt", "table.dat", "P01234.7"):
        (folder / name).write_text("something")
    run(folder, "-o", "out", *DIRECT)
    vendor, others = (line for line in capsys.readouterr().err.splitlines() if line.startswith("skipped"))
    assert "ge_to_ismrmrd" in vendor
    assert others.startswith("skipped 2 files")


@pytest.mark.parametrize("suffix", ["h5", "dcm"])
def test_a_write_that_the_system_refuses_costs_only_that_scan(run, folder, suffix, capsys):
    np.save(folder / "a.npy", KSPACE[0, :, 6:10, 6:10])
    (folder / "b.npy").unlink()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600, limits[1]))
    try:
        with pytest.raises(SystemExit, match="1 of 1 files failed"):
            run(folder, "-o", "out", "--format", suffix, *DIRECT)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "cannot write" in capsys.readouterr().err
    assert not written()


def test_a_full_disk_costs_one_line(run, folder, monkeypatch, capsys):
    def full_disk(volume, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setitem(writers.FORMATS, ".nii.gz", writers.Format(full_disk, None))
    with pytest.raises(SystemExit, match="2 of 2 files failed"):
        run(folder, "-o", "out", *DIRECT)
    assert capsys.readouterr().err.count("No space") == 1
