import tempfile
from pathlib import Path

import h5py
import ismrmrd
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scans import (
    header,
    lines_of,
    readout,
    simulate,
    to_kspace,
    write_cfl,
    write_fastmri,
    write_ismrmrd,
    write_matlab_73,
)

from tfpnp.errors import InputError
from tfpnp.mri.io.formats import open_maps, open_scan


def samples(*shape, seed=0):
    return (np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)


def everything(path, **options):
    scan = open_scan(path, **options)
    return np.stack([scan.read(index).kspace for index in range(len(scan))])


def with_file(write):
    def write_to(path, kspace):
        with path.open("wb") as file:
            write(file, kspace)

    return write_to


# Each writes (slices, coils, x, y) k-space as its users would.
WRITERS = {
    "fastmri.h5": write_fastmri,
    "ismrmrd.h5": lambda path, k: write_ismrmrd(
        path, header(k.shape[2:]), [line for s in range(len(k)) for line in lines_of(k[s], slice=s)][::-1]
    ),
    "bart.cfl": lambda path, k: write_cfl(path, np.expand_dims(k.transpose(2, 3, 1, 0), (2, *range(4, 13)))),
    "old.mat": lambda path, k: scipy.io.savemat(path, {"data": k, "te": 3.0}),
    "new.mat": lambda path, k: write_matlab_73(path, data=k),
    "plain.npy": with_file(np.save),
    "fortran.npy": with_file(lambda file, k: np.save(file, np.asfortranarray(k.astype(">c16")))),
    "pairs.npy": with_file(lambda file, k: np.save(file, np.stack([k.real, k.imag], -1))),
    "zipped.npz": with_file(lambda file, k: np.savez_compressed(file, raw=k, mask=np.ones(k.shape[2:]))),
}


@pytest.mark.parametrize("name", WRITERS)
@given(st.integers(1, 2), st.integers(1, 3), st.integers(4, 7), st.integers(4, 7))
def test_what_is_written_is_read_whatever_the_files_name(name, slices, coils, height, width):
    kspace = samples(slices, coils, height, width)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"müller, a=1 (2) {name}")
        WRITERS[name](path, kspace)
        path = path if name.endswith(".cfl") else path.rename(path.with_suffix(".dat"))
        assert np.array_equal(everything(path), kspace)


@pytest.mark.parametrize("name", WRITERS)
@given(st.floats(0, 0.98))
def test_a_cut_off_file_is_refused_by_name(name, kept):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        WRITERS[name](path, samples(1, 3, 40, 6))
        content = path.read_bytes()
        path.write_bytes(content[: int(kept * len(content))])
        with pytest.raises(InputError, match=name):
            everything(path)


@pytest.mark.parametrize("shape", [(24, 20, 4), (16, 16, 16), (16, 12, 32)])
@pytest.mark.parametrize("order", ["cxy", "xyc", "1cxy", "1xyc", "xy1c", "xyc1", "c11xy", "scxy", "sxyc"])
def test_usual_axis_orders_need_no_option(shape, order, tmp_path):
    kspace = np.stack([simulate(shape[:2], shape[2], seed=seed)[0] for seed in range(3 if "s" in order else 1)])
    arranged = np.einsum(f"scxy->{order.replace('1', '')}", kspace)
    np.save(tmp_path / "k.npy", np.expand_dims(arranged, [i for i, axis in enumerate(order) if axis == "1"]))
    assert np.array_equal(everything(tmp_path / "k.npy"), kspace)


def test_an_ambiguous_layout_or_variable_names_the_option_that_settles_it(tmp_path):
    kspace = np.stack([simulate(seed=seed)[0] for seed in range(3)])
    np.save(tmp_path / "k.npy", kspace.transpose(2, 3, 0, 1))
    with pytest.raises(InputError, match=r"ambiguous.*--axes"):
        open_scan(tmp_path / "k.npy")
    assert np.array_equal(everything(tmp_path / "k.npy", axes="x,y,slice,coil"), kspace)
    scipy.io.savemat(tmp_path / "k.mat", {"first": kspace[0], "second": kspace[1]})
    with pytest.raises(InputError, match=r"first, second.*--variable"):
        open_scan(tmp_path / "k.mat")
    assert np.array_equal(everything(tmp_path / "k.mat", variable="second")[0], kspace[1])


def test_both_matlab_formats_give_the_same_array(tmp_path):
    array = samples(6, 4, 3)
    scipy.io.savemat(tmp_path / "old.mat", {"k": array})
    for path in (tmp_path / "old.mat", write_matlab_73(tmp_path / "new.mat", k=array)):
        assert np.array_equal(everything(path)[0], array.transpose(2, 0, 1))


@pytest.mark.parametrize("shape", [(4, 3, 1, 2), (1, 4, 3, 2)])
def test_cfl_files_are_column_major_with_coils_on_the_fourth_axis(shape, tmp_path):
    path = write_cfl(tmp_path / "k.v1.cfl", np.arange(24).reshape(shape, order="F"))
    for name in (path, path.with_suffix(".hdr"), path.with_suffix("")):
        (kspace,) = everything(name)
        assert (kspace.shape, kspace[1, 1, 2]) == ((2, 4, 3), 21)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(InputError, match="384 bytes"):
        open_scan(path)


def test_cfl_echoes_stay_apart_and_averages_are_averaged(tmp_path):
    array = samples(6, 5, 1, 2, 1, 3, *[1] * 7, 4, 2)
    array[:, 0, ..., 1] = 0  # The second average lacks a line.
    scan = open_scan(write_cfl(tmp_path / "k.cfl", array))
    assert scan.stack == {"echo": 3, "slice": 4}
    both = array.squeeze()[..., 2, 1, :].transpose(3, 2, 0, 1)
    assert np.allclose(scan.read(2 * 4 + 1).kspace, both.sum(0) / [1, 2, 2, 2, 2])


def test_3d_scans_become_slices_along_the_readout(tmp_path):
    slices = simulate((12, 10), 2)[0][:, None] * np.hanning(11)[1:-1, None, None]
    slices[:, :, 1] = 0
    volume = to_kspace(slices, (1,))
    np.save(tmp_path / "k.npy", volume)
    readouts = [readout(volume[:, :, y, z], line=y, partition=z) for y in range(12) for z in range(10) if y != 1]
    write_ismrmrd(tmp_path / "k.h5", header(volume.shape[1:]), readouts)
    for path in (tmp_path / "k.npy", tmp_path / "k.h5", write_cfl(tmp_path / "k.cfl", volume.transpose(1, 2, 3, 0))):
        found = everything(path)
        assert np.allclose(found, slices.swapaxes(0, 1), atol=1e-5)
        assert not found[:, :, 1].any()


def test_ismrmrd_noise_and_dummy_scans_are_not_image_lines(tmp_path, rng):
    kspace, noise = samples(2, 16, 8), 3 * samples(2, 2, 64, seed=1)
    others = [readout(n, ismrmrd.ACQ_IS_NOISE_MEASUREMENT, head={"sample_time_us": 5}) for n in noise]
    others += [
        readout(samples(2, 16), flag) for flag in (ismrmrd.ACQ_IS_DUMMYSCAN_DATA, ismrmrd.ACQ_IS_NAVIGATION_DATA)
    ]
    lines = lines_of(kspace, head={"sample_time_us": 10})
    path = write_ismrmrd(tmp_path / "k.h5", header((16, 8)), others + [lines[i] for i in rng.permutation(8)])
    part, noise = open_scan(path).read(0), np.concatenate(noise, 1)
    assert np.array_equal(part.kspace, kspace)
    assert np.allclose(part.covariance, noise @ noise.conj().T / 128 / 2)


def test_ismrmrd_counters_stay_apart_and_averages_are_averaged(tmp_path):
    kspace = samples(2, 2, 2, 2, 3, 6, 4)
    names = ("repetition", "contrast", "slice", "average")
    lines = [r for at in np.ndindex(2, 2, 2, 2) for r in lines_of(kspace[at], **dict(zip(names, at, strict=True)))]
    path = write_ismrmrd(tmp_path / "k.h5", header((6, 4)), lines)
    assert open_scan(path).stack == {"repetition": 2, "contrast": 2, "slice": 2}
    assert np.allclose(everything(path), kspace.mean(3).reshape(8, 3, 6, 4), atol=1e-6)


def test_ismrmrd_partial_echoes_discards_reversal_and_centre_line(tmp_path):
    kspace = samples(2, 16, 8)
    kspace[:, :4] = kspace[..., :2] = 0
    padded = np.pad(kspace[:, 4:], ((0, 0), (1, 2), (0, 0)), constant_values=9)
    head = {"center_sample": 5, "discard_pre": 1, "discard_post": 2}
    lines = [readout(padded[..., y], line=y - 2, head=head) for y in range(2, 7)]
    backwards = np.pad(kspace[:, :3:-1, 7], ((0, 0), (1, 2)))
    lines.append(readout(backwards, ismrmrd.ACQ_IS_REVERSE, line=5, head=head | {"center_sample": 9}))
    assert np.array_equal(
        everything(write_ismrmrd(tmp_path / "k.h5", header((16, 8), limits=(2, 5)), lines))[0], kspace
    )


@pytest.mark.parametrize("mode", ["embedded", "separate"])
def test_ismrmrd_calibration_lines_are_data_unless_they_are_a_separate_scan(mode, tmp_path):
    image, calibration = samples(2, 6, 8) * (np.arange(8) % 2), samples(2, 6, 8, seed=1) * (abs(np.arange(8) - 4) < 2)
    xml = header((6, 8), extra=f"<parallelImaging><calibrationMode>{mode}</calibrationMode></parallelImaging>")
    lines = lines_of(image) + lines_of(calibration, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
    part = open_scan(write_ismrmrd(tmp_path / "k.h5", xml, lines)).read(0)
    assert np.array_equal(part.kspace, image if mode == "separate" else np.where(image != 0, image, calibration))
    assert mode == "embedded" or np.array_equal(part.reference, calibration)


@pytest.mark.parametrize("coils", [(), (3,)])
def test_fastmri_padding_is_not_measured(coils, tmp_path):
    xml = header((8, 16), limits=(6, 11))
    path = write_fastmri(tmp_path / "k.h5", samples(2, *coils, 8, 16), xml, mask=np.ones(16, np.float32))
    part = open_scan(path).read(1)
    assert np.flatnonzero(part.mask[0]).tolist() == np.flatnonzero(part.kspace[0, 0]).tolist() == list(range(2, 14))


def test_sizes_past_the_limits_are_refused_before_allocating(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("kspace", (1, 200, 4000, 4000), np.complex64, chunks=(1, 1, 8, 8))
    write_ismrmrd(tmp_path / "b.h5", header((60000, 60000)), lines_of(samples(2, 8, 8)))
    write_ismrmrd(tmp_path / "c.h5", header((4000, 4000, 4000)), lines_of(samples(2, 8, 8)))
    write_fastmri(tmp_path / "d.h5", samples(1, 8, 8), header((8, 8), (10**6, 10**6), (9, 9), (9, 9)))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="past the limit"):
            open_scan(path)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.ones((9, 9)), "real"), (np.ones(9, complex), "two axes"), (np.array([[{}] * 3] * 3), "not numbers")],
)
def test_arrays_that_are_not_kspace_are_refused(array, message, tmp_path):
    np.save(tmp_path / "k.npy", array)
    with pytest.raises(InputError, match=message):
        open_scan(tmp_path / "k.npy")


def test_maps_are_matched_with_the_scans_axes(tmp_path):
    kspace, _, maps = simulate()
    scan = open_scan(write_fastmri(tmp_path / "k.h5", kspace[None]))
    np.save(tmp_path / "last.npy", maps.transpose(1, 2, 0))
    assert np.array_equal(open_maps(tmp_path / "last.npy", scan)(0), maps[None])
    two_sets = write_cfl(tmp_path / "m.cfl", np.stack([maps, 2 * maps]).transpose(2, 3, 1, 0)[None])
    assert np.array_equal(open_maps(two_sets, scan)(0), np.stack([maps, 2 * maps]))
    np.save(tmp_path / "wrong.npy", maps[:3])
    with pytest.raises(InputError, match="do not fit"):
        open_maps(tmp_path / "wrong.npy", scan)
