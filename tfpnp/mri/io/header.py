"""The ISMRMRD XML header, which fastMRI files hold too.

It is read field by field, since files in use often lack fields that the schema requires.
"""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

from tfpnp.errors import require
from tfpnp.mri.framing import Framing


@dataclass(frozen=True)
class Encoding:
    """One encoding of a header. Axes are named x (readout), y and z."""

    element: ElementTree.Element

    def text(self, path: str) -> str:
        return self.element.findtext("/".join(f"{{*}}{part}" for part in path.split("/")), "").strip()

    def number(self, path: str) -> float | None:
        value = float(self.text(path) or "nan")
        return value if math.isfinite(value) else None

    def size(self, space: str, axis: str) -> int:
        """The matrix size in `encodedSpace` or `reconSpace`; 0 if it is not given."""
        return int(self.number(f"{space}/matrixSize/{axis}") or 0)

    def limit(self, step: int, name: str) -> int | None:
        value = self.number(f"encodingLimits/kspace_encoding_step_{step}/{name}")
        return None if value is None else int(value)

    def require_cartesian(self) -> None:
        trajectory = self.text("trajectory") or "cartesian"
        require(
            trajectory.lower() == "cartesian", f"its trajectory is {trajectory}; only Cartesian scans are supported"
        )

    def pixel(self, axis: str) -> float | None:
        """The size in mm of a reconstructed pixel."""
        extent, size = self.number(f"reconSpace/fieldOfView_mm/{axis}"), self.size("reconSpace", axis)
        return extent / size if extent and extent > 0 and size > 0 else None

    def voxel(self, axes: str) -> tuple[float, float, float] | None:
        first, second, third = map(self.pixel, axes)
        return (first, second, third or 1.0) if first and second else None

    def frame(self, axis: str, encoded: int) -> tuple[int, int]:
        """How many of the encoded pixels lie in the reconstructed field of view, and how many they should become."""
        asked, pixel = self.size("reconSpace", axis) or encoded, self.pixel(axis)
        extent = self.number(f"encodedSpace/fieldOfView_mm/{axis}")
        if not (pixel and extent and extent > 0):
            return min(asked, encoded), min(asked, encoded)
        shape = max(1, min(asked, round(extent / pixel)))
        return max(1, min(encoded, round(encoded * shape * pixel / extent))), shape

    def framing(self, axes: str, encoded: tuple[int, ...]) -> Framing:
        kept, shape = zip(*map(self.frame, axes, encoded), strict=True)
        return Framing(encoded, tuple(n // 2 - k // 2 for n, k in zip(encoded, kept, strict=True)), kept, shape)


def read_encodings(xml: bytes | str) -> list[Encoding]:
    return [Encoding(element) for element in ElementTree.fromstring(xml).iterfind("{*}encoding")]
