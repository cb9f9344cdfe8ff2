import numpy as np
import pytest
import twixtools
from scans import everything, samples, to_images
from twix import block, blocks_of, protocol, write_twix

from tfpnp.errors import InputError
from tfpnp.mri.io.formats import open_scan

KSPACE = samples(2, 16, 8)


@pytest.mark.parametrize("is_vd", [True, False])
def test_lines_are_placed_and_other_blocks_are_not(is_vd, tmp_path):
    others = [block(samples(2, 16, seed=1), flag) for flag in ("PHASCOR", "RTFEEDBACK", "PHASESTABSCAN", "noname60")]
    blocks = others + blocks_of(KSPACE)[::-1] + blocks_of(2 * KSPACE[:, ::-1], "REFLECT", Eco=1)
    path = write_twix(tmp_path / "no suffix", (protocol(8, 8), blocks), is_vd=is_vd)
    scan = open_scan(path)
    assert (scan.stack, scan.framing.shape, scan.voxel_size) == ({"contrast": 2, "slice": 1}, (8, 8), (2, 2, 5))
    assert np.array_equal(everything(path), [KSPACE, 2 * KSPACE])


def test_twixtools_reads_the_same_samples(tmp_path):
    path = write_twix(tmp_path / "k.dat", (protocol(8, 8), blocks_of(KSPACE)))
    (theirs,) = twixtools.read_twix(str(path), parse_pmu=False, parse_geometry=False, verbose=False)
    assert np.array_equal(everything(path)[0], np.stack([line.data for line in theirs["mdb"]], -1))


def test_noise_comes_from_the_scan_or_else_from_the_adjustment_before_it(tmp_path):
    noise = samples(2, 384, seed=1)
    power = noise @ noise.conj().T / 384 / 0.793
    body_coil = block(samples(1, 384), "NOISEADJSCAN")
    blocks = [body_coil, block(noise, "NOISEADJSCAN"), *blocks_of(3 * KSPACE)]
    adjustment = protocol(8, 8, {"sRXSPEC.alDwellTime[0]": 5000}), blocks
    path = write_twix(tmp_path / "a.dat", adjustment, (protocol(8, 8), []), (protocol(8, 8), blocks_of(KSPACE)))
    part = open_scan(path).read(0)
    assert np.array_equal(part.kspace, KSPACE)
    assert np.allclose(part.covariance, power * 5 / 10)
    assert np.array_equal(everything(path, variable="1")[0], 3 * KSPACE)

    own = [block(2 * noise, "NOISEADJSCAN"), *blocks_of(KSPACE)]
    path = write_twix(tmp_path / "b.dat", adjustment, (protocol(8, 8), own))
    assert np.allclose(open_scan(path).read(0).covariance, 4 * power * 20 / 10)


@pytest.mark.parametrize("mode", ["0x2", "0x4"])
def test_reference_lines_are_data_unless_the_protocol_calls_them_separate(mode, tmp_path):
    image, reference = KSPACE * (np.arange(8) % 2), samples(2, 16, 8, seed=1) * np.isin(np.arange(8), [2, 3, 4, 5])
    header = protocol(8, 8, {"sPat.ucRefScanMode": mode})
    part = open_scan(
        write_twix(tmp_path / "k.dat", (header, blocks_of(reference, "PATREFSCAN") + blocks_of(image)))
    ).read(0)
    assert np.array_equal(part.kspace, image if mode == "0x4" else np.where(image != 0, image, reference))
    assert mode == "0x2" or np.array_equal(part.reference, reference)


def test_a_3d_scan_loses_its_oversampling_along_every_axis(tmp_path):
    volume = samples(2, 16, 12, 10)
    fields = {
        "sKSpace.ucDimension": "0x4",
        "sKSpace.lImagesPerSlab": 8,
        "sKSpace.lPartitions": 10,
        "sKSpace.dSliceOversamplingForDialog": 0.25,
        "sKSpace.dPhaseOversamplingForDialog": 0.5,
        "sSliceArray.asSlice[0].dThickness": 24,
    }
    path = write_twix(tmp_path / "k.dat", (protocol(8, 8, fields), blocks_of(volume)))
    scan = open_scan(path)
    assert (scan.stack, scan.framing.shape, scan.voxel_size) == ({"slice": 8}, (8, 8), (2, 3, 2))
    assert np.allclose(everything(path), to_images(volume, (1,)).swapaxes(0, 1)[4:12], atol=1e-5)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (protocol(8, 8, tScanningSequence="EP"), "EPI"),
        (protocol(8, 8, {"sKSpace.ucTrajectory": 2}), "radial"),
        (protocol(8, 8, {"sSliceAcceleration.lMultiBandFactor": 2}), "multiband"),
        (protocol(8, 8, iNoOfFourierLines=1), "no counters"),
    ],
    ids=["epi", "radial", "multiband", "pulseq"],
)
def test_what_cannot_be_reconstructed_is_refused_with_its_reason(header, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        open_scan(write_twix(tmp_path / "k.dat", (header, blocks_of(KSPACE))))


@pytest.mark.parametrize("is_vd", [True, False])
def test_a_cut_off_file_is_refused(is_vd, tmp_path):
    path = write_twix(tmp_path / "k.dat", (protocol(8, 8), blocks_of(KSPACE)), is_vd=is_vd)
    content = path.read_bytes()
    for lost in (300, 1000, 2500, 10000):
        path.write_bytes(content[:-lost])
        with pytest.raises(InputError, match=r"k\.dat"):
            open_scan(path)
