import shutil
from dataclasses import replace

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import torch
from helpers import phantom, relative_error
from PIL import Image

from tfpnp.data.dataset import evaluation_sets, load_items, training_sets
from tfpnp.data.images import read_images
from tfpnp.data.modality import make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.errors import InputError
from tfpnp.mri.imperfections import folded_part
from tfpnp.mri.simulation import truncate
from tfpnp.transforms.fourier import fft


def subjects(dataset):
    return {item.subject for item in dataset.items}


def test_every_format_gives_the_same_slices(tmp_path):
    stack = (60000 * np.stack([phantom((20, 14), seed).numpy() for seed in range(3)])).astype(np.uint16)
    pages = [Image.fromarray(image) for image in stack]
    pages[0].save(tmp_path / "a.png")
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    nibabel.save(nibabel.Nifti1Image(stack.T, np.eye(4)), tmp_path / "a.nii.gz")
    np.save(tmp_path / "a.npy", stack)
    assert np.array_equal(read_images(tmp_path / "a.png"), stack[:1])
    for name in ("a.tif", "a.nii.gz", "a.npy"):
        assert np.array_equal(read_images(tmp_path / name), stack)
    assert [item.image.shape for item in load_items(tmp_path, make_modality("mri", DataSettings(size=16)))] == [
        (16, 16)
    ] * 10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: folder.rmdir(), "does not exist"),
        (lambda folder: None, "holds no .png"),
        (lambda folder: (folder / "x.png").write_bytes(b"not a picture"), "cannot read .*x.png"),
        (lambda folder: np.save(folder / "x.npy", np.full((9, 9), np.nan)), "x.npy.*NaN"),
        (lambda folder: np.save(folder / "x.npy", np.ones(9)), r"x.npy.*shape is \(9,\)"),
        (lambda folder: np.save(folder / "x.npy", np.array([{}])), "x.npy.*not numbers"),
        (lambda folder: np.save(folder / "x.npy", np.zeros((9, 9))), "blank"),
    ],
)
def test_bad_folders_are_named(make, message, tmp_path):
    make(tmp_path)
    with pytest.raises(InputError, match=message):
        training_sets(DataSettings(path=str(tmp_path)))


def test_embedded_test_images_are_of_other_people():
    train, validation = training_sets(DataSettings())
    test, _ = evaluation_sets(DataSettings())
    assert not train.fingerprints & validation.fingerprints
    assert all(item.name.startswith("colin27") for item in [*train.items, *validation.items])
    assert not any(item.name.startswith("colin27") for item in test.items)


def test_one_folder_serves_training_and_evaluation_without_a_leak(small_data):
    train, validation = training_sets(small_data)
    test, tuning = evaluation_sets(small_data, train.fingerprints | validation.fingerprints)
    assert subjects(tuning) == subjects(validation)
    assert sorted(map(len, map(subjects, (train, validation, test)))) == [1, 1, 3]
    assert len(subjects(train) | subjects(validation) | subjects(test)) == 5


def test_copies_of_validation_files_are_not_test_data(small_data, image_folder, tmp_path):
    shutil.copy(image_folder / "subject0_0.png", tmp_path / "renamed.png")
    test, _ = evaluation_sets(replace(small_data, val_path=str(tmp_path)))
    assert len(test.items) == 9
    with pytest.raises(InputError, match="also validation data"):
        evaluation_sets(replace(small_data, val_path=small_data.path))


def test_the_noise_level_is_per_component_and_a_share_of_the_peak(small_data):
    settings = replace(small_data, noise=[0.02, 0.02], acceleration=[1, 1], coils=[1], masks=["points"], real_share=1)
    example = next(training_sets(settings)[1].cases(1)).example
    error = example.problem.backprojection[0].real - example.truth
    assert (error.std() / example.peak).item() == pytest.approx(0.02, rel=0.1)
    assert example.problem.noise_std.item() == pytest.approx(0.02 * example.truth.max())


def test_a_complex_image_keeps_its_phase(tmp_path):
    image = phantom((16, 16)) * torch.polar(torch.tensor(1.0), torch.rand(16, 16))
    np.save(tmp_path / "x.npy", image.numpy())
    settings = DataSettings(str(tmp_path), size=None, masks=["points"], acceleration=[1, 1], coils=[1], noise=[0, 0])
    problem = next(evaluation_sets(settings)[0].cases(1)).example.problem
    assert relative_error((problem.backprojection * problem.scale)[0, 0], image) < 1e-5


def test_a_users_mask_is_used_as_it_is(small_data, tmp_path, rng):
    mask = rng.random((32, 32)) < 0.4
    np.save(tmp_path / "mask.npy", mask)
    settings = replace(small_data, masks=[str(tmp_path / "mask.npy")])
    assert np.array_equal(training_sets(settings)[0].draw(rng).problem.operator.mask[0, 0], mask)
    with pytest.raises(InputError, match=r"has shape \(32, 32\)"):
        training_sets(replace(settings, size=24))[0].draw(rng)


def test_fixed_cases_repeat_and_cover_the_mix(small_data, rng):
    dataset, _ = training_sets(small_data)
    for a, b in zip(dataset.cases(3, seed=4), dataset.cases(3, seed=4), strict=True):
        assert torch.equal(a.example.problem.measurements, b.example.problem.measurements)
    spread = make_modality("mri").mix.spread(36, rng)
    assert len({(c["mask"], c["coils"]) for c in spread}) == 6
    assert np.histogram(np.log([c["noise"] for c in spread]), 3, np.log([0.003, 0.05]))[0].min() >= 9


def test_truncated_crops_keep_their_size_and_get_air_around_them(small_data, rng):
    settings = replace(small_data, crop=16, truncation=2.0, outline_share=1.0, rough_share=1.0, coils=[1])
    outlined, plain = (
        torch.cat([training_sets(replace(settings, outline_share=share))[0].draw(rng).truth for _ in range(12)])
        for share in (1.0, 0.0)
    )
    assert outlined.shape == (12, 16, 16)
    assert outlined[:, ::15, ::15].mean() < 0.3 * plain[:, ::15, ::15].mean()


def test_truncation_makes_an_edge_ring():
    edge = torch.zeros(64, 64, dtype=torch.complex64)
    edge[:, 17:48] = 1
    row = truncate(edge, (32, 32))[0].real
    assert row.min() < -0.02
    assert row[12:20].tolist() == pytest.approx([0.93] * 8, abs=0.07)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (lambda image: 65535 - image, {"photometric": "miniswhite"}),
        (lambda image: image.astype(np.float64), {}),
        (lambda image: image, {"compression": "lzw"}),
        (lambda image: np.stack([image] * 3, -1), {"photometric": "rgb"}),
        (lambda image: np.stack([image] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_a_tiff_is_read_as_brightness_however_it_is_stored(stored, options, tmp_path):
    image = (60000 * phantom((20, 14)).numpy()).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tiff", stored(image), **options)
    assert relative_error(read_images(tmp_path / "a.tiff")[0], image.astype(np.float32)) < 1e-6


@pytest.mark.parametrize("by_name", [True, False])
def test_repeated_scans_of_one_person_are_one_subject(by_name, tmp_path):
    for person, repeat in np.ndindex(4, 2):
        name = f"person{person}_T10{repeat}.h5" if by_name else f"file{2 * person + repeat}.h5"
        with h5py.File(tmp_path / name, "w") as file:
            file["kspace"] = fft(phantom((32, 32), 2 * person + repeat))[None, None].numpy()
            file.attrs["patient_id"] = name if by_name else f"id{person}"
    items = load_items(tmp_path, make_modality("mri"))
    assert [item.subject for item in items[::2]] == [item.subject for item in items[1::2]]
    assert len({item.subject for item in items}) == 4


def imperfect(small_data, **shares):
    """The same simulated scan without and with some imperfections."""
    settings = replace(small_data, size=48, masks=["lines"], acceleration=[1.5, 1.5], coils=[4], noise=[0.02, 0.02])
    return (next(training_sets(replace(settings, **own))[1].cases(1)).example for own in ({}, shares))


def noise_of(example):
    return (example.problem.measurements - example.problem.operator.forward(example.exact))[0] * example.problem.scale[
        0
    ]


def test_a_transposed_scan_has_rows_for_lines(small_data):
    plain, transposed = imperfect(small_data, transposed_share=1)
    assert relative_error(transposed.problem.backprojection.mT, plain.problem.backprojection) < 1e-5
    assert relative_error(transposed.truth.mT, plain.truth) < 1e-5


def test_a_filter_takes_the_noise_out_of_the_corners(small_data):
    plain, filtered = map(noise_of, imperfect(small_data, filtered_share=1))
    assert filtered[:, :3, :8].norm() < 0.3 * plain[:, :3, :8].norm()
    assert relative_error(filtered[:, 20:28, 20:28], plain[:, 20:28, 20:28]) < 0.15


def test_correlated_noise_keeps_its_power(small_data):
    plain, correlated = (noise_of(example).flatten(1) for example in imperfect(small_data, correlated_share=1))
    assert correlated.norm() / plain.norm() == pytest.approx(1, abs=0.03)
    assert torch.linalg.cond(correlated) > 1.3 > torch.linalg.cond(plain)


def test_folding_adds_tissue_at_one_edge_only(rng):
    part = folded_part(torch.ones(48, 48), torch.ones(2, 48, 48), rng)
    assert part[..., 0].max() > 0.8
    assert part[..., 12:].max() < 0.01


def test_a_wrong_noise_level_spans_its_range_but_is_mostly_near(small_data, rng):
    data, _ = training_sets(replace(small_data, noise_error=30))
    example = next(data.cases(1)).example
    told = [
        data.modality.mistold(example, rng).simulate().problem.noise_std / example.problem.noise_std for _ in range(400)
    ]
    errors = np.abs(np.log(torch.cat(told).numpy())) / np.log(30)
    assert (np.median(errors), errors.max()) == pytest.approx((0.25, 1), abs=0.06)
