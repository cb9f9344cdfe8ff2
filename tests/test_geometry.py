"""A marker at a known place in the patient must be found there in every output."""

import shutil
import subprocess

import nibabel
import numpy as np
import pydicom
import pytest
from scans import DIRECT, header, lines_of, readout, to_kspace, write_ismrmrd
from scipy.spatial.transform import Rotation
from twix import blocks_of, protocol, write_twix

from tfpnp.mri.io.formats import open_scan

SHAPE, SPACING = (16, 12), np.array([2, 3, 6.5])
CENTRE = np.array([10, -20, 30])
ORDER = [0, 2, 4, 1, 3]
DIRECTIONS = {
    "axial": np.eye(3),
    "mirrored": np.diag([-1, 1, 1]),
    "sagittal": np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]]),
    "oblique": Rotation.from_rotvec([1.1, 0.3, -0.4]).as_matrix(),
}
MARKER = np.array([3, -2, 1])  # Voxels from the centre.


def marked(shape):
    image = np.ones(shape)
    image[tuple(np.array(shape) // 2 + MARKER)] = 2
    return 1e-5 * image


def placed(directions, position):
    names = ("position", "read_dir", "phase_dir", "slice_dir")
    return {name: tuple(map(float, value)) for name, value in zip(names, [position, *directions], strict=True)}


def interleaved_slices(path, directions, positions=None, **options):
    kspace, lines = to_kspace(marked((*SHAPE, 5)), (0, 1)) + 1e-12, []
    for counter, z in enumerate(ORDER):
        position = CENTRE + (positions or range(-2, 3))[z] * SPACING[2] * directions[2]
        lines += lines_of(kspace[None, ..., z], slice=counter, head=placed(directions, position))
    return write_ismrmrd(path, header(SHAPE, None, (32, 36), (32, 36), **options), lines)


def in_nifti(path):
    image = nibabel.load(path)
    assert np.allclose(image.get_qform(), image.get_sform(), atol=1e-3)
    assert image.header["qform_code"] == image.header["sform_code"] == 1
    voxel = np.unravel_index(image.get_fdata().argmax(), image.shape)[:3]
    return nibabel.affines.apply_affine(image.affine, voxel) * [-1, -1, 1]


def in_dicom(folder):
    image = max(map(pydicom.dcmread, folder.glob("*.dcm")), key=lambda one: one.pixel_array.max())
    assert image.pixel_array.max() * image.RescaleSlope == pytest.approx(2e-5, rel=1e-3)
    row, column = np.unravel_index(image.pixel_array.argmax(), image.pixel_array.shape) * np.array(image.PixelSpacing)
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3))
    return image.ImagePositionPatient + row * down + column * across


def assert_marker_at(expected, run, scan, folder):
    run(scan, "-o", "out.nii", *DIRECT)
    run(scan, "-o", "dicom/", "--format", "dcm", *DIRECT)
    assert in_nifti("out.nii") == pytest.approx(expected, abs=0.01)
    assert in_dicom(folder / "dicom") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", DIRECTIONS)
def test_interleaved_slices_in_any_plane(name, run, tmp_path):
    scan = interleaved_slices(tmp_path / "k.h5", DIRECTIONS[name])
    assert_marker_at(CENTRE + MARKER * SPACING @ DIRECTIONS[name], run, scan, tmp_path)


def test_a_3d_scan_that_is_cropped_and_interpolated(run, tmp_path):
    directions, kspace = DIRECTIONS["oblique"], to_kspace(marked((16, 12, 8)), (0, 1, 2))
    lines = [
        readout(kspace[None, :, y, z], line=y, partition=z, head=placed(directions, CENTRE))
        for y, z in np.ndindex(12, 8)
    ]
    xml = header((16, 12, 8), (8, 24, 6), (32, 36, 52), (16, 36, 39))
    assert_marker_at(
        CENTRE + MARKER * SPACING @ directions, run, write_ismrmrd(tmp_path / "k.h5", xml, lines), tmp_path
    )


def test_siemens_images_run_against_their_directions_in_twix_and_in_ismrmrd(run, tmp_path):
    """In a measured axial scan with phase_dir towards the back, the spine coils light up the first lines."""
    kspace = to_kspace(marked((32, 12, 5)), (0, 1)) + 1e-12
    blocks = [
        one for n, z in enumerate(ORDER) for one in blocks_of(kspace[None, ..., z], Sli=n, position=(10, -20, 7 * z))
    ]
    assert_marker_at([10 + 6, -20 + 4, 21], run, write_twix(tmp_path / "k.dat", (protocol(16, 12), blocks)), tmp_path)
    converted = interleaved_slices(
        tmp_path / "k.h5", DIRECTIONS["mirrored"], system="<systemVendor>SIEMENS</systemVendor>"
    )
    run(converted, "-o", "converted.nii", *DIRECT)
    assert in_nifti("converted.nii") == pytest.approx(CENTRE + np.array([6, 6, 6.5]))


def test_uneven_slices_get_no_false_affine_but_keep_their_places_in_dicom(run, tmp_path, capsys):
    scan = interleaved_slices(tmp_path / "k.h5", np.eye(3), [-2, -1, 0, 4, 5])
    run(scan, "-o", "out.nii", *DIRECT)
    assert nibabel.load("out.nii").header["sform_code"] == 0
    assert "not one even stack" in capsys.readouterr().err
    run(scan, "-o", "dicom", "--format", "dcm", *DIRECT)
    assert in_dicom(tmp_path / "dicom") == pytest.approx(CENTRE + [3, -2, 4] * SPACING)


def test_no_orientation_is_invented(run):
    np.save("k.npy", to_kspace(marked((16, 12, 5))[..., 3]))
    run("k.npy", "-o", "out.nii", *DIRECT)
    run("k.npy", "-o", "out.dcm", *DIRECT)
    assert b"left and right" in nibabel.load("out.nii").header["descrip"].item()
    image = pydicom.dcmread("out.dcm")
    assert "ImageOrientationPatient" not in image
    assert "left and right" in image.ImageComments


def test_slices_that_all_lie_in_one_place_have_no_geometry(tmp_path):
    assert open_scan(interleaved_slices(tmp_path / "k.h5", np.eye(3), [0] * 5)).affines is None


def test_dicom_names_the_patient_only_when_asked(run, tmp_path):
    named = protocol(8, 12, tPatientName="Müller^Ann", PatientID="007", PatientBirthDay="xxxxxxxx")
    scan = write_twix(tmp_path / "Müller.dat", (named, blocks_of(to_kspace(marked((16, 12, 5))[None, ..., 3]) + 1e-12)))
    run(scan, "-o", "plain.dcm", *DIRECT)
    run(scan, "-o", "named.dcm", "--patient-details", *DIRECT)
    assert b"ller" not in (tmp_path / "plain.dcm").read_bytes()
    image = pydicom.dcmread("named.dcm")
    assert (image.PatientName, image.PatientID, image.PatientBirthDate) == ("Müller^Ann", "007", "")
    assert (image.ImageType[0], image.EchoTime) == ("DERIVED", 3)
    assert "research" in image.SeriesDescription


@pytest.mark.skipif(
    not (shutil.which("dcm2niix") and shutil.which("dciodvfy")), reason="needs dcm2niix and dicom3tools"
)
@pytest.mark.parametrize("name", ["mirrored", "oblique", "unknown"])
def test_independent_readers_accept_the_series(name, run, tmp_path):
    directions = DIRECTIONS.get(name, np.zeros((3, 3)))
    run(interleaved_slices(tmp_path / "k.h5", directions), "-o", "dicom/", "--format", "dcm", "--save-phase", *DIRECT)
    for file in ("dicom/k.0002.dcm", "dicom/k_phase.0002.dcm"):
        report = subprocess.run(["dciodvfy", file], capture_output=True, text=True)
        assert "Error" not in report.stderr, report.stderr
    subprocess.run(["dcm2niix", "-o", ".", "-f", "theirs%s", "dicom"], check=True, capture_output=True)
    assert nibabel.load("theirs1.nii").get_fdata().max() == pytest.approx(2e-5, rel=1e-3)
    if name in DIRECTIONS:
        assert in_nifti("theirs1.nii") == pytest.approx(CENTRE + MARKER * SPACING @ directions, abs=0.01)
