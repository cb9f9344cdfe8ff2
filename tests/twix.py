"""Small Siemens twix files, built from twixtools' own structures."""

import struct

import numpy as np
from twixtools import hdr_def, mdh_def

AXIAL = (0.5**0.5, 0, 0, 0.5**0.5)  # Siemens' default: phase along +y and readout along −x.


def block(samples, *flags, position=(0, 0, 0), quaternion=AXIAL, centre=(0, 0), **counters):
    return samples.astype("<c8"), flags, position, quaternion, centre, counters


def blocks_of(kspace, *flags, **options):
    """The sampled lines of (coils, x, y) or (coils, x, y, z) k-space."""
    kspace = kspace if kspace.ndim == 4 else kspace[..., None]
    centre = (kspace.shape[2] // 2, kspace.shape[3] // 2)
    places = np.argwhere(kspace.any((0, 1))).tolist()
    return [block(kspace[..., y, z], *flags, centre=centre, Lin=y, Par=z, **options) for y, z in places]


def protocol(base, lines, fields=None, **named):
    """2 mm pixels, a readout oversampled twofold, and a dwell time of 10 µs."""
    fields = {
        "sKSpace.lBaseResolution": base,
        "sKSpace.lPhaseEncodingLines": lines,
        "sKSpace.ucTrajectory": "0x1",
        "sKSpace.ucDimension": "0x2",
        "sSliceArray.asSlice[0].dReadoutFOV": 2 * base,
        "sSliceArray.asSlice[0].dPhaseFOV": 2 * lines,
        "sSliceArray.asSlice[0].dThickness": 5,
        "sRXSPEC.alDwellTime[0]": 10000,
        "alTE[0]": 3000,
        **(fields or {}),
    }
    assignments = "".join(f"{name} = {value}\n" for name, value in fields.items())
    parameters = "".join(f'<ParamString."{name}"> {{ "{value}" }}\n' for name, value in named.items())
    ascconv = f"### ASCCONV BEGIN ###\n{assignments}\n### ASCCONV END ###"
    sections = {"Config": parameters, "Dicom": parameters, "Meas": parameters, "MeasYaps": ascconv}
    body = b"".join(
        name.encode() + b"\0" + struct.pack("<I", len(text.encode("latin1"))) + text.encode("latin1")
        for name, text in sections.items()
    )
    return struct.pack("<II", 16384, len(sections)) + body.ljust(16384 - 8, b"\0")


def _packed(one, is_vd):
    samples, flags, position, quaternion, centre, counters = one
    head = mdh_def.Scan_header() if is_vd else mdh_def.VB17_header()
    head.UsedChannels, head.SamplesInScan = samples.shape
    head.CenterCol = samples.shape[1] // 2
    head.CenterLin, head.CenterPar = centre
    head.SliceData.SlicePos = mdh_def.SlicePos(*position)
    head.SliceData.Quaternion[:] = quaternion
    for name, value in counters.items():
        setattr(head.Counter, name, value)
    mdh_def.set_flags(head, list(flags))
    before_each = bytes(mdh_def.Channel_header() if is_vd else head)
    return bytes(head) * is_vd + b"".join(before_each + coil.tobytes() for coil in samples)


def write_twix(path, *measurements, is_vd=True):
    """Each measurement is a protocol and its blocks."""
    end = block(np.zeros((1, 16)), "ACQEND")
    parts = [header + b"".join(_packed(one, is_vd) for one in [*blocks, end]) for header, blocks in measurements]
    table = np.zeros((), hdr_def.MultiRaidFileHeader)
    table["hdr"]["count_"] = len(parts)
    table["entry"]["len_"][: len(parts)] = [len(part) for part in parts]
    table["entry"]["off_"][: len(parts)] = np.cumsum([10240, *map(len, parts[:-1])])
    path.write_bytes((table.tobytes().ljust(10240, b"\0") if is_vd else b"") + b"".join(parts))
    return path
