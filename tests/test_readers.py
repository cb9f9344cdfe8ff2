import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scans import (
    everything,
    header,
    lines_of,
    readout,
    samples,
    simulate,
    to_kspace,
    write_cfl,
    write_fastmri,
    write_ismrmrd,
    write_matlab_73,
)

from tfpnp import ASSETS
from tfpnp.data.images import read_pixels
from tfpnp.errors import InputError
from tfpnp.mri.io.formats import open_maps, open_scan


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


CONTAINERS = {
    "k.npy": np.save,
    "k.npz": lambda path, k: np.savez(path, kspace=k, csm=k),
    "k.h5": lambda path, k: write_fastmri(path, k, csm=k),
    "k.mat": lambda path, k: scipy.io.savemat(path, {"scan": {"raw": {"kspace": k}, "maps": k, "TE": 0.01}}),
    "cell.mat": lambda path, k: scipy.io.savemat(path, {"scans": np.array(["notes", k], object)}),
    "new.mat": lambda path, k: write_matlab_73(path, **{"scan/kspace": k, "scan/maps": k}),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_container_does_not_change_the_layout(name, tmp_path):
    kspace = simulate()[0]
    for arranged in (kspace, kspace.transpose(1, 2, 0)):
        CONTAINERS[name](tmp_path / name, arranged)
        assert np.array_equal(everything(tmp_path / name), kspace[None])


def test_fastmri_is_known_by_its_marks(tmp_path):
    kspace = simulate()[0]
    for number, marks in enumerate([{"xml": header((48, 40))}, {"reconstruction_esc": abs(kspace)}]):
        assert np.array_equal(everything(write_fastmri(tmp_path / f"{number}.h5", kspace, **marks)), kspace[:, None])


def test_an_echo_off_the_middle_and_a_few_strong_coils_do_not_mislead_the_guess(tmp_path):
    volume = to_kspace(
        simulate((48, 24), 4)[1] * np.hanning(16)[:, None, None, None] * np.arange(1, 5)[:, None, None], (0, 2, 3)
    )
    np.save(tmp_path / "3d.npy", volume.transpose(1, 2, 3, 0)[:, 14:])
    assert open_scan(tmp_path / "3d.npy").layout == "NumPy, coil 4 × x 34 × y 24 × z 16"
    gains = np.where(np.isin(np.arange(16), [2, 3]), 1, 0.01)
    np.save(tmp_path / "coils.npy", simulate(coils=16)[0] * gains[:, None, None])
    assert open_scan(tmp_path / "coils.npy").layout == "NumPy, coil 16 × x 48 × y 40"


def test_real_arrays_are_read_once_their_parts_are_named(tmp_path):
    kspace = samples(2, 3, 12, 10)
    by_turns = np.ascontiguousarray(kspace.transpose(0, 2, 3, 1)).view(np.float32)
    with pytest.raises(InputError, match=r"real.*--axes"):
        open_scan(write_fastmri(tmp_path / "k.h5", by_turns))
    assert np.array_equal(everything(tmp_path / "k.h5", axes="slice,x,y,coil"), kspace)
    for axis, names in ((2, "slice,coil,part,x,y"), (4, "slice,coil,x,y")):
        np.save(tmp_path / "k.npy", np.stack([kspace.real, kspace.imag], axis))
        assert np.array_equal(everything(tmp_path / "k.npy", axes=names), kspace)


def test_an_axis_of_a_cfl_file_that_is_in_image_space_must_be_named(tmp_path):
    slices = np.stack([simulate(seed=seed)[0] for seed in range(8)])
    path = write_cfl(tmp_path / "k.cfl", slices.transpose(0, 2, 3, 1))
    with pytest.raises(InputError, match="--axes slice,y,z,coil"):
        open_scan(path)
    assert np.array_equal(everything(path, axes="slice,y,z,coil"), slices)


def test_fastmris_prostate_scans_keep_their_header_and_calibration_once_their_axes_are_named(tmp_path):
    kspace = simulate((48, 24))[0]
    averages = np.stack([kspace * (np.arange(24) % 2 == number % 2) * 1j**number for number in range(3)])[:, None]
    xml, reference = header((48, 24), (24, 24)), 2j * kspace[..., 6:18]
    path = write_fastmri(tmp_path / "k.h5", averages, xml, calibration_data=reference[None])
    with pytest.raises(InputError, match="--axes average,slice,coil,x,y"):
        open_scan(path)
    scan = open_scan(path, axes="average,slice,coil,x,y")
    assert scan.framing.shape == (24, 24)
    assert np.linalg.norm(scan.read(0).kspace - kspace) < 0.01 * np.linalg.norm(kspace)
    assert np.array_equal(scan.read(0).reference[..., 6:18], reference)


@pytest.mark.parametrize(
    ("name", "converter"), [("a.raw", "philips"), ("P12345.7", "ge"), ("ScanArchive_1.h5", "ge"), ("fid", "bruker")]
)
def test_other_vendors_files_are_refused_with_their_converter(name, converter, tmp_path):
    if name.endswith(".h5"):
        h5py.File(tmp_path / name, "w").close()
    else:
        (tmp_path / name).write_bytes(bytes(range(200)))
    with pytest.raises(InputError, match=f"{converter}_to_ismrmrd"):
        open_scan(tmp_path / name)


def test_slices_are_not_blended_as_coils(tmp_path):
    images = sorted((ASSETS / "images/train").glob("colin27_axial_0[4-7]*"))
    slices = to_kspace(np.stack([read_pixels(path) for path in images]))
    for name, save in (("k.npy", np.save), ("k.h5", write_fastmri)):
        save(tmp_path / name, slices)
        with pytest.raises(InputError, match="not coils; give --axes slice,x,y"):
            open_scan(tmp_path / name)
    assert np.array_equal(everything(tmp_path / "k.npy", axes="slice,x,y"), slices[:, None])
