"""Siemens twix (.dat) files, VB to XA. twixtools parses each block, which gets an ISMRMRD acquisition header here."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from ismrmrd import constants as flag
from ismrmrd.hdf5 import acquisition_header_dtype
from scipy.spatial.transform import Rotation
from twixtools import hdr_def, helpers, mdh_def, twixprot
from twixtools.mdb import Mdb

from tfpnp.errors import require
from tfpnp.mri.io.acquisitions import Acquisitions
from tfpnp.mri.io.flags import NEVER_IMAGE, flagged
from tfpnp.mri.io.protocol import Protocol
from tfpnp.mri.io.readouts import NO_COUNTERS, readout_scan
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.io.shot_readouts import shot_readout_scan
from tfpnp.mri.io.shots import TrajectoryOptions

FLAGS = {
    "NOISEADJSCAN": flag.ACQ_IS_NOISE_MEASUREMENT,
    "PATREFSCAN": flag.ACQ_IS_PARALLEL_CALIBRATION,
    "PATREFANDIMASCAN": flag.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING,
    "REFLECT": flag.ACQ_IS_REVERSE,
    "PHASCOR": flag.ACQ_IS_PHASECORR_DATA,
    "HPFEEDBACK": flag.ACQ_IS_HPFEEDBACK_DATA,
    "RTFEEDBACK": flag.ACQ_IS_RTFEEDBACK_DATA,
    "RETRO_DUMMYSCAN": flag.ACQ_IS_DUMMYSCAN_DATA,
    "REFPHASESTABSCAN": flag.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    "PHASESTABSCAN": flag.ACQ_IS_PHASE_STABILIZATION,
    "noname60": flag.ACQ_IS_NAVIGATION_DATA,  # FID navigators.
}
COUNTERS = {
    "Lin": "kspace_encode_step_1",
    "Par": "kspace_encode_step_2",
    "Ave": "average",
    "Sli": "slice",
    "Eco": "contrast",
    "Phs": "phase",
    "Rep": "repetition",
    "Set": "set",
    "Seg": "segment",
}
USER_COUNTERS = ("Ida", "Idb", "Idc", "Idd", "Ide")
NOISE_READOUT = 7680  # µs. The length of the noise scan at the start of a measurement, whatever its samples.
CUT_OFF = "it is cut off or damaged"


@dataclass(frozen=True)
class _Measurement:
    """blocks: Siemens' header of each readout. starts: where each is in the file."""

    protocol: Protocol
    blocks: np.ndarray
    starts: np.ndarray


def twix_scan(path: Path, number: str | None, options: TrajectoryOptions) -> Scan:
    """number: of the measurement, from 1. By default the last, since adjustments come before the scan itself."""
    with path.open("rb") as file:
        is_vd = helpers.idea_version_check(file)[0]
        extents = _extents(file, is_vd, path.stat().st_size)
        numbers = [str(n + 1) for n in range(len(extents))]
        number = number or numbers[-1]
        require(number in numbers, f"it has no measurement {number!r}; --variable takes one of {', '.join(numbers)}")
        *earlier, extent = extents[: int(number)]
        measurement = _read_measurement(file, is_vd, *extent)
        heads, starts = _heads(measurement), measurement.starts
        require(len(heads), f"its measurement {number} holds no readouts")
        lines = ~flagged(heads, *NEVER_IMAGE, flag.ACQ_IS_PARALLEL_CALIBRATION)
        lines |= flagged(heads, flag.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING) & ~flagged(heads, *NEVER_IMAGE)
        first = measurement.blocks[lines.argmax()]
        header = measurement.protocol.header(int(first["CenterLin"]), int(first["CenterPar"]))
        if not options.file:
            header.encodings[0].require_cartesian()
            require(measurement.protocol.counts_lines(), f"{NO_COUNTERS}: they are only numbered in the order taken")

        while earlier and not flagged(heads, flag.ACQ_IS_NOISE_MEASUREMENT).any():
            adjustment = _read_measurement(file, is_vd, *earlier.pop())
            others = _heads(adjustment)
            noise = flagged(others, flag.ACQ_IS_NOISE_MEASUREMENT)
            noise &= others["active_channels"] == first["UsedChannels"]
            others["sample_time_us"] = adjustment.protocol.dwell_time(0)
            heads = np.concatenate([others[noise], heads])
            starts = np.concatenate([adjustment.starts[noise], starts])

    def read_samples(chosen: np.ndarray) -> Iterator[np.ndarray]:
        with path.open("rb") as file:
            for start in starts[chosen]:
                file.seek(start)
                yield Mdb(file, is_vd).data

    kind = "Siemens twix" + (f" measurement {number} of {len(numbers)}" if len(numbers) > 1 else "")
    acquisitions = Acquisitions(header, heads, read_samples)
    if options.file:
        return shot_readout_scan(path, kind, acquisitions, None, options)
    return readout_scan(path, kind, acquisitions)


def _extents(file: BinaryIO, is_vd: bool, size: int) -> list[tuple[int, int]]:
    """Where each measurement starts and stops. Before VD, a file holds one."""
    if not is_vd:
        return [(0, size)]
    table = np.frombuffer(file.read(hdr_def.MultiRaidFileHeader.itemsize), hdr_def.MultiRaidFileHeader)[0]
    entries = table["entry"][["off_", "len_"]][: table["hdr"]["count_"]].tolist()
    extents = [(start, start + length if length else size) for start, length in entries]
    require(all(stop <= size for _, stop in extents), CUT_OFF)
    return extents


def _read_measurement(file: BinaryIO, is_vd: bool, start: int, stop: int) -> _Measurement:
    """twixtools' own loop would keep an object for every coil of every readout, and read on past a damaged block."""
    file.seek(start)
    position = start + int.from_bytes(file.read(4), "little")
    require(position < stop, CUT_OFF)
    file.seek(start)
    protocol = Protocol(twixprot.parse_twix_hdr(file))
    blocks, starts = bytearray(), []
    while position < stop:
        file.seek(position)
        block = Mdb(file, is_vd)
        if block.is_flag_set("ACQEND"):
            break
        length = int(block.dma_len)
        require(0 < length <= stop - position, CUT_OFF)
        if not block.is_flag_set("SYNCDATA"):
            blocks += bytes(block.mdh)
            starts.append(position)
        position += length
    kind: Any = mdh_def.Scan_header if is_vd else mdh_def.VB17_header
    return _Measurement(protocol, np.frombuffer(blocks, np.dtype(kind)), np.array(starts, int))


def _heads(measurement: _Measurement) -> np.ndarray:
    blocks = measurement.blocks
    heads = np.zeros(len(blocks), acquisition_header_dtype)
    for name, number in FLAGS.items():
        is_set = blocks["EvalInfoMask"] >> np.uint64(mdh_def.mask_dict[name]) & np.uint64(1)
        heads["flags"] |= is_set << np.uint64(number - 1)
    for name, counter in COUNTERS.items():
        heads["idx"][counter] = blocks["Counter"][name]
    for number, name in enumerate(USER_COUNTERS):
        heads["idx"]["user"][:, number] = blocks["Counter"][name]
    heads["number_of_samples"] = blocks["SamplesInScan"]
    heads["active_channels"] = blocks["UsedChannels"]
    heads["center_sample"] = blocks["CenterCol"]
    heads["discard_pre"] = blocks["CutOff"]["Pre"]
    heads["discard_post"] = blocks["CutOff"]["Post"]
    for contrast in np.unique(heads["idx"]["contrast"]):
        heads["sample_time_us"][heads["idx"]["contrast"] == contrast] = measurement.protocol.dwell_time(contrast)
    noise = flagged(heads, flag.ACQ_IS_NOISE_MEASUREMENT)
    heads["sample_time_us"][noise] = NOISE_READOUT / np.maximum(heads["number_of_samples"][noise], 1)

    slices = blocks["SliceData"]
    heads["position"] = np.stack([slices["SlicePos"][axis] for axis in ("Sag", "Cor", "Tra")], 1)
    turned = np.linalg.norm(slices["Quaternion"], axis=1) > 0.5
    if turned.any():  # The quaternion has its scalar first, and its matrix has these three columns.
        matrices = Rotation.from_quat(np.roll(slices["Quaternion"][turned], -1, 1)).as_matrix()
        for column, name in enumerate(("phase_dir", "read_dir", "slice_dir")):
            heads[name][turned] = matrices[..., column]
    return heads
