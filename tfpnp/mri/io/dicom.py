"""Writing a DICOM series, one file for each image, marked as derived and for research."""

import json
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfpnp.mri.io.volume import Volume

if TYPE_CHECKING:
    from pydicom import Dataset

RECORD_GROUP, CREATOR = 0x0071, "TFPnP"
NOTICE = "For research only, not for diagnosis"
# Required, though they may be empty.
_ALWAYS_PRESENT = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID"),
    *("ReferringPhysicianName", "AccessionNumber", "Manufacturer", "Laterality"),
)
_PRESENT_IN_MR = (
    *("PatientPosition", "PositionReferenceIndicator", "ScanOptions"),
    *("RepetitionTime", "EchoTime", "EchoTrainLength"),
)
# By the axis of LPS nearest to the normal, where rows and columns run on a screen: sagittal, coronal, axial.
_USUAL_VIEWS = np.array([[[0, 0, -1], [0, 1, 0]], [[0, 0, -1], [1, 0, 0]], [[0, 1, 0], [1, 0, 0]]])


def numbered(path: Path, number: int) -> Path:
    """A file of a series with several images."""
    return path.with_suffix(f".{number:04d}{path.suffix}")


def write_series(volume: Volume, path: Path) -> None:
    """MR images where the scan has geometry. Otherwise secondary captures, which need no invented left and right."""
    from pydicom.uid import generate_uid  # pydicom is slow to import.

    black, white = volume.limits()
    shared = _series(volume)
    shared.RescaleIntercept = _decimal(black)
    shared.RescaleSlope = _decimal((white - black) / 65535 or 1)
    shared.RescaleType = "US"
    for index, position in enumerate(np.ndindex(*volume.stack.values())):
        image, pixels = deepcopy(shared), volume.levels(index, black, white)
        image.SOPInstanceUID = generate_uid(None)
        image.InstanceNumber = index + 1
        _number(image, volume, dict(zip(volume.stack, position, strict=True)))
        if volume.scan.affines is not None:
            pixels, affine = _as_usually_shown(pixels, volume.scan.affines[index])
            _place(image, affine)
        image.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False)
        # A file's name may be its patient's.
        record = volume.record | {"source": "", "slices": volume.record["slices"][index : index + 1]}
        image.private_block(RECORD_GROUP, CREATOR, create=True).add_new(0, "UT", json.dumps(record))
        with (numbered(path, index + 1) if len(volume) > 1 else path).open("wb") as file:
            image.save_as(file, enforce_file_format=True)


def read_record(path: Path) -> str:
    from pydicom import dcmread

    return dcmread(path, stop_before_pixels=True).private_block(RECORD_GROUP, CREATOR)[0].value


def _series(volume: Volume) -> "Dataset":
    from pydicom import Dataset, FileMetaDataset, uid

    scan, series = volume.scan, Dataset()
    series.file_meta = FileMetaDataset()
    series.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    series.file_meta.ImplementationVersionName = CREATOR
    for keyword in _ALWAYS_PRESENT if scan.affines is None else _ALWAYS_PRESENT + _PRESENT_IN_MR:
        setattr(series, keyword, "")
    series.SpecificCharacterSet = "ISO_IR 192"
    series.Modality = "MR"
    series.ImageType = ["DERIVED", "SECONDARY", "OTHER", "P" if volume.quantity == "phase" else "M"]
    series.SeriesDescription = f"TFPnP {volume.quantity}, research only"
    series.DerivationDescription = f"Plug-and-play reconstruction from raw data by TFPnP. {NOTICE}."
    series.SoftwareVersions = f"TFPnP {volume.record['version']}"
    # The magnitude, the phase and the error are series of one study.
    series.StudyInstanceUID = uid.generate_uid(entropy_srcs=[volume.record["fingerprint"], "study"])
    series.SeriesInstanceUID = uid.generate_uid(None)
    series.SeriesNumber = {"magnitude": 1, "phase": 2, "error": 3}[volume.quantity]
    series.SeriesDate, series.SeriesTime = datetime.now().strftime("%Y%m%d %H%M%S").split()
    if scan.affines is None:
        series.SOPClassUID = uid.SecondaryCaptureImageStorage
        series.ConversionType = "WSD"
        series.PatientOrientation = ""
        series.ImageComments = f"{NOTICE}. Orientation unknown: left and right may be swapped."
        if scan.voxel_size:
            series.PixelSpacing = list(map(_decimal, scan.voxel_size[:2]))
    else:
        series.SOPClassUID = uid.MRImageStorage
        series.FrameOfReferenceUID = uid.generate_uid(entropy_srcs=[volume.record["fingerprint"], "frame"])
        series.ScanningSequence = "RM"
        series.SequenceVariant = "NONE"
        series.MRAcquisitionType = "3D" if "slice" in scan.encoded_axes else "2D"
        series.ImageComments = NOTICE
        _copy_valid(series, scan.details.protocol)
    if volume.names_patient:
        _copy_valid(series, scan.details.patient)
    return series


def _copy_valid(series: "Dataset", texts: dict[str, str]) -> None:
    """Headers hold placeholders, such as a birth date of xxxxxxxx. What DICOM would not allow is left empty."""
    from pydicom import DataElement, config, datadict

    for keyword, text in texts.items():
        kind = datadict.dictionary_VR(keyword)
        try:
            value = _decimal(float(text)) if kind == "DS" else text.replace("-", "") if kind == "DA" else text
            if value:
                series.add(DataElement(keyword, kind, value, validation_mode=config.RAISE))
        except ValueError:
            continue


def _number(image: "Dataset", volume: Volume, position: dict[str, int]) -> None:
    """Readers sort a series into volumes by its echo and acquisition numbers."""
    echo, echo_times = position.get("contrast", 0), volume.scan.details.echo_times
    acquisition = 0
    for name, size in volume.stack.items():
        if name not in ("slice", "contrast"):
            acquisition = acquisition * size + position[name]
    image.AcquisitionNumber = acquisition + 1
    if volume.scan.affines is not None:
        image.EchoNumbers = echo + 1
        image.EchoTime = _decimal(echo_times[echo]) if echo < len(echo_times) else ""


def _as_usually_shown(pixels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Viewers show pixels as they are stored, so turn and mirror them into the radiologist's view."""
    view = _USUAL_VIEWS[np.abs(affine[:3, 2]).argmax()]
    affine = affine.copy()
    agreement = np.abs(view @ affine[:3, :2])
    if agreement[0, 1] * agreement[1, 0] > agreement[0, 0] * agreement[1, 1]:
        pixels, affine = pixels.T, affine[:, [1, 0, 2, 3]]
    for axis in (0, 1):
        if view[axis] @ affine[:3, axis] < 0:
            pixels = np.flip(pixels, axis)
            affine[:, 3] += (pixels.shape[axis] - 1) * affine[:, axis]
            affine[:, axis] *= -1
    return pixels, affine


def _place(image: "Dataset", affine: np.ndarray) -> None:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    down, across, _ = (affine[:3, :3] / spacing).T
    image.ImageOrientationPatient = list(map(_decimal, [*across, *down]))
    image.ImagePositionPatient = list(map(_decimal, affine[:3, 3]))
    image.PixelSpacing = list(map(_decimal, spacing[:2]))
    image.SliceThickness = _decimal(spacing[2])


def _decimal(value: float) -> str:
    """Within the 16 characters of a decimal string."""
    return f"{value + 0.0:.8g}"
