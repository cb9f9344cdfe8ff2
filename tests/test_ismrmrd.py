import ismrmrd
import numpy as np
import pytest
from scans import everything, header, lines_of, psnr, readout, samples, simulate, write_cfl, write_ismrmrd

from tfpnp.errors import InputError
from tfpnp.mri.io.formats import open_scan

MULTIBAND = "<multiband><multiband_factor>2</multiband_factor></multiband>"


def test_noise_and_dummy_scans_are_not_image_lines(tmp_path, rng):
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


def test_counters_stay_apart_and_averages_are_averaged(tmp_path):
    kspace = samples(2, 2, 2, 2, 3, 6, 4)
    names = ("repetition", "contrast", "slice", "average")
    lines = [r for at in np.ndindex(2, 2, 2, 2) for r in lines_of(kspace[at], **dict(zip(names, at, strict=True)))]
    path = write_ismrmrd(tmp_path / "k.h5", header((6, 4)), lines)
    assert open_scan(path).stack == {"repetition": 2, "contrast": 2, "slice": 2}
    assert np.allclose(everything(path), kspace.mean(3).reshape(8, 3, 6, 4), atol=1e-6)


def test_partial_echoes_discards_reversal_and_centre_line(tmp_path):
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
def test_calibration_lines_are_data_unless_they_are_a_separate_scan(mode, tmp_path):
    image, calibration = samples(2, 6, 8) * (np.arange(8) % 2), samples(2, 6, 8, seed=1) * (abs(np.arange(8) - 4) < 2)
    xml = header((6, 8), extra=f"<parallelImaging><calibrationMode>{mode}</calibrationMode></parallelImaging>")
    lines = lines_of(image) + lines_of(calibration, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
    part = open_scan(write_ismrmrd(tmp_path / "k.h5", xml, lines)).read(0)
    assert np.array_equal(part.kspace, image if mode == "separate" else np.where(image != 0, image, calibration))
    assert mode == "embedded" or np.array_equal(part.reference, calibration)


@pytest.mark.parametrize("flag", [19, 23, 24, 26, 27, 28, 29, 30, 31])
def test_lines_that_are_not_image_data_fill_no_gaps(flag, tmp_path):
    image = samples(2, 6, 8) * (np.arange(8) % 2)
    path = write_ismrmrd(
        tmp_path / "k.h5", header((6, 8)), lines_of(samples(2, 6, 8, seed=1), flag, set=1) + lines_of(image)
    )
    assert np.array_equal(everything(path), image[None])


def test_flags_that_only_mark_image_lines_change_nothing(tmp_path):
    kspace, flags = samples(2, 6, 32), [*range(1, 19), 21, 25, 29, *range(57, 65), 1, 1, 1]
    lines = [readout(kspace[..., y], flag, line=y, segment=y // 4, user=(y % 4,)) for y, flag in enumerate(flags)]
    assert np.array_equal(everything(write_ismrmrd(tmp_path / "k.h5", header((6, 32)), lines)), kspace[None])


def test_a_user_counter_that_repeats_the_lines_keeps_images_apart(tmp_path):
    kspace = samples(2, 2, 6, 8)
    lines = lines_of(kspace[0], user=(0, 0, 3)) + lines_of(kspace[1], user=(0, 0, 7))
    path = write_ismrmrd(tmp_path / "k.h5", header((6, 8)), lines)
    assert open_scan(path).stack == {"user2": 2, "slice": 1}
    assert np.array_equal(everything(path), kspace)


def test_the_receivers_noise_bandwidth_is_applied(tmp_path):
    noise = samples(2, 64)
    xml = header((6, 8), system="<relativeReceiverNoiseBandwidth>0.8</relativeReceiverNoiseBandwidth>")
    path = write_ismrmrd(tmp_path / "k.h5", xml, [readout(noise, 19), *lines_of(samples(2, 6, 8))])
    assert np.allclose(open_scan(path).read(0).covariance, noise @ noise.conj().T / 64 / 0.8)


@pytest.mark.parametrize("drift", [1.5, np.pi, np.linspace(0, 3, 40)], ids=["step", "sign", "ramp"])
def test_averages_whose_phase_drifts_do_not_cancel(drift, tmp_path):
    kspace = simulate()[0]
    both = np.stack([kspace, kspace * np.exp(1j * drift)])
    lines = lines_of(both[0]) + lines_of(both[1], average=1)
    np.save(tmp_path / "k.npy", both)
    assert np.allclose(everything(write_ismrmrd(tmp_path / "k.h5", header((48, 40)), lines)), kspace, atol=1e-5)
    assert np.allclose(everything(tmp_path / "k.npy", axes="average,coil,x,y"), kspace, atol=1e-5)


def test_lines_and_samples_past_the_matrix_are_dropped_unless_there_are_many(tmp_path):
    kspace = samples(2, 18, 20)
    path = write_ismrmrd(tmp_path / "a.h5", header((16, 16), limits=(10, 19)), lines_of(kspace))
    assert np.array_equal(everything(path)[0], kspace[:, 1:17, 2:18])
    for number, matrix in enumerate([(18, 10), (9, 20)]):
        with pytest.raises(InputError, match="header has a matrix"):
            everything(write_ismrmrd(tmp_path / f"{number}.h5", header(matrix), lines_of(kspace)))


def test_an_incomplete_last_phase_is_left_out_and_named(tmp_path):
    kspace = samples(3, 2, 4, 32)
    kspace[2, ..., 8:] = 0
    lines = [line for phase in range(3) for line in lines_of(kspace[phase], phase=phase)]
    with pytest.warns(RuntimeWarning, match=r"left out.*phase 2 \(8 of 32 lines\)"):
        assert np.array_equal(everything(write_ismrmrd(tmp_path / "k.h5", header((4, 32)), lines)), kspace[:2])


def test_a_frame_that_one_slice_lacks_is_black_and_one_with_few_lines_is_named(tmp_path):
    kspace = samples(2, 3, 2, 4, 32)
    kspace[1, 0] = kspace[1, 1, ..., 21:] = 0
    lines = [line for p, s in np.ndindex(2, 3) for line in lines_of(kspace[p, s], phase=p, slice=s)]
    with pytest.warns(RuntimeWarning) as caught:
        found = everything(write_ismrmrd(tmp_path / "k.h5", header((4, 32)), lines))
    assert np.array_equal(found, kspace.reshape(6, 2, 4, 32))
    assert [str(one.message).split(": ")[1] for one in caught] == [
        "phase 1, slice 0 (0 of 32 lines)",
        "phase 1, slice 1 (21 of 32 lines)",
    ]


@pytest.mark.parametrize("counter", ["phase", "repetition", "cfl"])
def test_frames_with_no_full_centre_share_their_mean_over_time(counter, tmp_path):
    kspace = simulate()[0]
    frames = np.stack([kspace * (np.arange(40) % 3 == frame) for frame in range(3)])
    if counter == "cfl":
        path = write_cfl(tmp_path / "k.cfl", np.expand_dims(frames.transpose(2, 3, 1, 0), (2, *range(4, 10))))
    else:
        lines = [line for frame in range(3) for line in lines_of(frames[frame], **{counter: frame})]
        path = write_ismrmrd(tmp_path / "k.h5", header((48, 40)), lines)
    part = open_scan(path).read(1)
    assert np.array_equal(part.kspace, frames[1])
    assert np.allclose(part.reference, kspace)


def test_an_echo_with_no_calibration_lines_takes_those_of_another(tmp_path):
    kspace = simulate()[0]
    lines = lines_of(kspace) + lines_of(2 * kspace * (np.arange(40) % 2), contrast=1)
    with pytest.warns(RuntimeWarning, match="20 of 40 lines"):
        scan = open_scan(write_ismrmrd(tmp_path / "k.h5", header((48, 40)), lines))
    assert np.array_equal(scan.read(1).reference, kspace)


@pytest.mark.parametrize(("first", "mode"), [(0, "separate"), (12, "separate"), (12, "")])
def test_a_separate_reference_gives_maps_however_its_lines_are_counted(first, mode, run, tmp_path):
    kspace, truth, _ = simulate()
    reference = [readout(5j * kspace[:, 12:36, 12 + y], 20, line=first + y) for y in range(16)]
    xml = header((48, 40), extra=f"<parallelImaging><calibrationMode>{mode}</calibrationMode></parallelImaging>")
    run(write_ismrmrd(tmp_path / "k.h5", xml, reference + lines_of(kspace * (np.arange(40) % 2 == 0))), "-o", "out.npy")
    assert psnr(np.load("out.npy"), truth) > 33


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"trajectory": "radial"}, "radial, but it does not hold that trajectory"),
        ({"trajectory": "epi"}, "EPI"),
        ({"extra": "<trajectoryDescription><identifier>ConventionalEPI</identifier></trajectoryDescription>"}, "EPI"),
        ({"extra": f"<parallelImaging>{MULTIBAND}</parallelImaging>"}, "multiband"),
    ],
)
def test_what_the_header_calls_unsupported_is_refused_by_name(options, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        open_scan(write_ismrmrd(tmp_path / "k.h5", header((8, 8), **options), lines_of(samples(2, 8, 8))))


def spoke(angle):
    return np.outer(np.arange(8) - 4, [np.cos(angle), np.sin(angle)]).astype(np.float32)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda line, y: readout(line, *[22] * (y % 2), *[24] * (y == 0), line=y), "EPI"),
        (lambda line, y: readout(line), "no counters"),
        (lambda line, y: readout(line, 53, line=y), "compressed"),
    ],
)
def test_what_only_the_readouts_show_is_refused_by_name(make, reason, tmp_path):
    lines = [make(line, y) for y, line in enumerate(samples(8, 2, 8))]
    with pytest.raises(InputError, match=reason):
        open_scan(write_ismrmrd(tmp_path / "k.h5", header((8, 8)), lines))


def test_a_stored_trajectory_counts_for_more_than_a_header_left_at_its_default(tmp_path):
    lines = [readout(line, line=y, trajectory=spoke(y)) for y, line in enumerate(samples(8, 2, 8))]
    assert open_scan(write_ismrmrd(tmp_path / "k.h5", header((8, 8)), lines)).trajectory.startswith("radial")


def test_a_cartesian_trajectory_is_no_obstacle(tmp_path):
    kspace = samples(2, 8, 8)
    lines = [readout(kspace[..., y], line=y, trajectory=spoke(0) + np.float32([0, y])) for y in range(8)]
    assert np.array_equal(everything(write_ismrmrd(tmp_path / "k.h5", header((8, 8)), lines))[0], kspace)
