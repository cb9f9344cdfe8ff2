"""Training and evaluating on folders of raw scans."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scans import every_other_line, header, rss, simulate, write_fastmri
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import tfpnp
from tfpnp.agents.settings import AgentSettings
from tfpnp.agents.trainer import PolicyTraining, train_policy
from tfpnp.data.dataset import evaluation_sets, training_sets
from tfpnp.data.settings import DataSettings
from tfpnp.errors import InputError
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.settings import Evaluation
from tfpnp.mri.calibration import cache
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.shipped import shipped_policy


def volume(shape, coils, seed):
    return 1e-5 * np.stack([gain * simulate(shape, coils, seed=seed + i)[0] for i, gain in enumerate((1, 0, 0.4))])


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Mixed sizes and coil counts, with names that share a prefix, and an empty slice in each."""
    folder = tmp_path_factory.mktemp("raw")
    write_fastmri(folder / "file_a.h5", volume((32, 24), 4, 0))
    write_fastmri(folder / "file_b.h5", volume((32, 22), 6, 3))
    write_fastmri(folder / "file_c.h5", volume((64, 30), 4, 6), header((64, 30), (32, 26)))
    write_fastmri(folder / "file_d.h5", volume((32, 24), 1, 9)[:, 0])
    np.save(folder / "file_e.npy", volume((32, 24), 4, 12))
    return DataSettings(path=str(folder), crop=24, acceleration=[1.5, 2])


def test_volumes_are_split_whole_and_every_draw_is_finite(raw, rng):
    train, validation = training_sets(raw)
    assert [len({item.volume for item in part.items}) for part in (train, validation)] == [3, 1]
    assert not train.fingerprints & validation.fingerprints
    for _ in range(12):
        example = train.draw(rng)
        assert 10 < example.psnr(example.problem.backprojection).item() < 60


def test_calibration_is_cached_and_a_damaged_entry_is_replaced(raw, tmp_path, monkeypatch):
    monkeypatch.setenv("TFPNP_CACHE", str(tmp_path))
    dataset, _ = training_sets(replace(raw, path=f"{raw.path}/file_a.h5"))

    def maps():
        return [case.example.problem.operator.maps for case in dataset.cases(3)]

    first = maps()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "espirit", None)
        torch.testing.assert_close(maps(), first, rtol=0, atol=0)
    for entry in (tmp_path / "maps").iterdir():
        entry.write_bytes(entry.read_bytes()[:50])
    torch.testing.assert_close(maps(), first, rtol=0, atol=0)


def test_fine_tuning_starts_from_the_shipped_policy_and_evaluation_takes_the_held_out_volume(raw, tmp_path):
    agent = AgentSettings(batch_size=2, episodes=2, replays=1, learning_rate=1e-6)
    train_policy(PolicyTraining(steps=1, validation_cases=3, data=raw, agent=agent), tmp_path)
    tuned, shipped = (policy.actor.tuning.state_dict() for policy in (Policy.load(tmp_path), shipped_policy("admm")))
    torch.testing.assert_close(tuned, shipped, rtol=0, atol=1e-4)
    (results,) = evaluate(Evaluation(policy=str(tmp_path), baselines=["zero_filled"], cases=2, data=raw), tmp_path)
    before, after = (results.rows(method) for method in results.methods)
    assert len({row.subject for row in after}) == 1
    assert all(a.psnr > b.psnr and a.slices == 2 for a, b in zip(after, before, strict=True))


def test_a_file_with_a_mask_and_a_target_is_scored_as_it_stands_by_fastmris_conventions(tmp_path):
    full = volume((40, 32), 4, 0)[[0, 2]]
    kspace, target = every_other_line(full), rss(full)[:, :, 2:29]
    path = write_fastmri(tmp_path / "k.h5", kspace, mask=kspace[0, 0, 0] != 0, reconstruction_rss=target)
    (results,) = evaluate(Evaluation(baselines=[], data=DataSettings(path=str(path), coils=[1])), tmp_path)
    (row,) = results.rows(results.methods[0])
    image, peak = np.abs(tfpnp.reconstruct(kspace).image)[:, :, 2:29], target.max()
    assert (row.conditions["mask"], row.conditions["coils"]) == ("stored", 4)
    assert row.psnr == pytest.approx(peak_signal_noise_ratio(target, image, data_range=peak), abs=0.2)
    ssim = np.mean([structural_similarity(a, b, data_range=peak) for a, b in zip(target, image, strict=True)])
    assert row.ssim == pytest.approx(ssim, abs=2e-3)


@pytest.mark.parametrize("stored_mask", [False, True])
@pytest.mark.parametrize("sets", [training_sets, evaluation_sets])
def test_undersampled_files_with_no_target_are_refused(sets, stored_mask, tmp_path):
    kspace = every_other_line(volume((32, 24), 4, 0))
    write_fastmri(tmp_path / "test.h5", kspace, **({"mask": kspace[0, 0, 0] != 0} if stored_mask else {}))
    with pytest.raises(InputError, match=r"test\.h5 is undersampled and has no target"):
        sets(DataSettings(path=str(tmp_path)))
