"""What each readout is for, by ISMRMRD's flags.

Flags 1 to 18 and 25 mark the ends of loops, and 57 to 64 are the user's: they change nothing.
"""

from dataclasses import dataclass

import numpy as np
from ismrmrd import constants as flag

from tfpnp.errors import require
from tfpnp.mri.io.encoding import Encoding, Header

NEVER_IMAGE = (
    flag.ACQ_IS_NOISE_MEASUREMENT,
    flag.ACQ_IS_NAVIGATION_DATA,
    flag.ACQ_IS_PHASECORR_DATA,
    flag.ACQ_IS_HPFEEDBACK_DATA,
    flag.ACQ_IS_DUMMYSCAN_DATA,
    flag.ACQ_IS_RTFEEDBACK_DATA,
    flag.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    flag.ACQ_IS_PHASE_STABILIZATION,
)
COMPRESSED = (flag.ACQ_COMPRESSION1, flag.ACQ_COMPRESSION2, flag.ACQ_COMPRESSION3, flag.ACQ_COMPRESSION4)


@dataclass(frozen=True)
class Roles:
    """Each array says, for every readout, whether it has that role."""

    encoding: Encoding  # That of the image lines.
    coils: int
    image: np.ndarray
    embedded: np.ndarray  # Calibration lines of the image's own contrast, which fill its gaps.
    separate: np.ndarray  # A calibration scan of its own, which serves only for coil maps.
    noise: np.ndarray
    reversed: np.ndarray


def sort_readouts(heads: np.ndarray, header: Header) -> Roles:
    """heads: ISMRMRD's acquisition headers."""
    usable = ~flagged(heads, *NEVER_IMAGE) & (heads["number_of_samples"] > 0)
    usable &= ~_surface_coil_scan(heads, usable, header)
    require(usable.any(), "it holds no image lines, only noise or other scans")
    require(not flagged(heads[usable], *COMPRESSED).any(), "its samples are compressed; export it without compression")
    calibration = usable & flagged(heads, flag.ACQ_IS_PARALLEL_CALIBRATION)
    calibration &= ~flagged(heads, flag.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    image = usable & ~calibration
    if not image.any():  # The file is a calibration scan, whose image is all that there is to make.
        image, calibration = calibration, image

    spaces = heads["encoding_space_ref"]
    used = np.unique(spaces[image]).tolist()
    require(len(used) == 1, f"its image lines belong to encodings {used}; only one is supported")
    require(spaces[usable].max() < len(header.encodings), "its header lacks an encoding that its lines refer to")
    encoding = header.encodings[used[0]]
    encoding.require_supported()
    coils = np.unique(heads["active_channels"][image]).tolist()
    require(len(coils) == 1, f"its image lines have different numbers of coils: {coils}")

    same_coils = heads["active_channels"] == coils[0]
    same_view = [number for number, other in enumerate(header.encodings) if _same_view(other, encoding)]
    calibration &= same_coils & np.isin(spaces, same_view)
    embedded = calibration & (spaces == used[0])
    if _is_own_scan(heads, embedded, image, encoding):
        embedded = np.zeros_like(embedded)
    return Roles(
        encoding=encoding,
        coils=coils[0],
        image=image,
        embedded=embedded,
        separate=calibration & ~embedded,
        noise=flagged(heads, flag.ACQ_IS_NOISE_MEASUREMENT) & same_coils,
        reversed=flagged(heads, flag.ACQ_IS_REVERSE),
    )


def flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (number - 1) for number in flags)) != 0


def _surface_coil_scan(heads: np.ndarray, usable: np.ndarray, header: Header) -> np.ndarray:
    """Siemens' converter sets this flag on image lines. A true correction scan repeats lines that the image has."""
    marked = usable & flagged(heads, flag.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA)
    others = usable & ~marked
    if _differ_in_kind(heads, marked, others) or (not header.from_siemens and _share_lines(heads, marked, others)):
        return marked
    return np.zeros_like(marked)


def _is_own_scan(heads: np.ndarray, calibration: np.ndarray, image: np.ndarray, encoding: Encoding) -> bool:
    """Where the header does not say, a scan of its own shows by measuring again lines that the image has."""
    if encoding.calibration in ("separate", "external") or _differ_in_kind(heads, calibration, image):
        return True
    if encoding.calibration in ("embedded", "interleaved"):
        return False
    return _share_lines(heads, calibration, image, "slice", "contrast", "phase", "repetition", "set")


def _differ_in_kind(heads: np.ndarray, some: np.ndarray, others: np.ndarray) -> bool:
    fields = ("active_channels", "number_of_samples", "encoding_space_ref")
    return bool(others.any()) and not all(np.isin(heads[name][some], heads[name][others]).all() for name in fields)


def _share_lines(heads: np.ndarray, some: np.ndarray, others: np.ndarray, *counters: str) -> bool:
    lines = heads["idx"][["kspace_encode_step_1", "kspace_encode_step_2", *counters]]
    return bool(some.any()) and not set(lines[some].tolist()).isdisjoint(lines[others].tolist())


def _same_view(first: Encoding, second: Encoding) -> bool:
    """Maps from another field of view would not lie on the image."""
    views = [(first.axes[name].encoded_view, second.axes[name].encoded_view) for name in "xy"]
    return all(not (one and other) or abs(one / other - 1) < 0.02 for one, other in views)
