"""The ISMRMRD XML header, which fastMRI files hold too.

It is read field by field, since files in use often lack fields that the schema requires.
"""

import math
import re
from xml.etree.ElementTree import Element, fromstring

import h5py
import numpy as np

from tfpnp.mri.io.encoding import Axis, Encoding, Header
from tfpnp.mri.io.scan import Details

_PROTOCOL = {
    "Manufacturer": "acquisitionSystemInformation/systemVendor",
    "MagneticFieldStrength": "acquisitionSystemInformation/systemFieldStrength_T",
    "PatientPosition": "measurementInformation/patientPosition",
    "RepetitionTime": "sequenceParameters/TR",
    "FlipAngle": "sequenceParameters/flipAngle_deg",
}
_PATIENT = {
    "PatientName": "subjectInformation/patientName",
    "PatientID": "subjectInformation/patientID",
    "PatientBirthDate": "subjectInformation/patientBirthdate",
    "PatientSex": "subjectInformation/patientGender",
    "StudyDate": "studyInformation/studyDate",
    "StudyInstanceUID": "studyInformation/studyInstanceUID",
}


def read_header(dataset: h5py.Dataset) -> Header:
    root = fromstring(np.asarray(dataset[()]).item())
    details = Details(
        protocol={keyword: _text(root, path) for keyword, path in _PROTOCOL.items()},
        patient={keyword: _text(root, path) for keyword, path in _PATIENT.items()},
        echo_times=tuple(float(time.text or 0) for time in root.iterfind("{*}sequenceParameters/{*}TE")),
    )
    sequence = _text(root, "sequenceParameters/sequence_type")
    return Header(
        encodings=[_encoding(element, sequence) for element in root.iterfind("{*}encoding")],
        noise_bandwidth=_number(root, "acquisitionSystemInformation/relativeReceiverNoiseBandwidth") or 1,
        details=details,
    )


def _encoding(element: Element, sequence: str) -> Encoding:
    # Siemens' converter calls EPI Cartesian, and names it only in these two places.
    is_epi = re.search(r"EPI|\bepi\b", f"{sequence} {_text(element, 'trajectoryDescription/identifier')}")
    return Encoding(
        axes={name: _axis(element, name, step) for step, name in enumerate("xyz")},
        trajectory="epi" if is_epi else _text(element, "trajectory").lower() or "cartesian",
        multiband_factor=int(_number(element, "parallelImaging/multiband/multiband_factor")),
        calibration=_text(element, "parallelImaging/calibrationMode").lower(),
    )


def _axis(element: Element, name: str, step: int) -> Axis:
    limits = f"encodingLimits/kspace_encoding_step_{step}"
    return Axis(
        encoded=int(_number(element, f"encodedSpace/matrixSize/{name}")),
        encoded_view=_number(element, f"encodedSpace/fieldOfView_mm/{name}"),
        pixels=int(_number(element, f"reconSpace/matrixSize/{name}")),
        view=_number(element, f"reconSpace/fieldOfView_mm/{name}"),
        centre=int(_number(element, f"{limits}/center")),
        last=int(_number(element, f"{limits}/maximum")),
    )


def _text(element: Element, path: str) -> str:
    return element.findtext("/".join(f"{{*}}{part}" for part in path.split("/")), "").strip()


def _number(element: Element, path: str) -> float:
    """0 unless the field holds a positive number."""
    value = float(_text(element, path) or 0)
    return value if 0 < value < math.inf else 0
