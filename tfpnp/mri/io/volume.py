"""What is written to an image's file."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpnp.mri.io.geometry import volume_affine
from tfpnp.mri.io.scan import Scan


@dataclass(frozen=True)
class Volume:
    scan: Scan  # Gives the images' shape and geometry.
    stack: dict[str, int]  # The scan's, followed by `map` and `coil` for coil maps.
    image: Callable[[int], np.ndarray]  # (height, width) by flat index: complex for `magnitude`, else real.
    record: dict[str, Any]
    quantity: str = "magnitude"  # Or `phase`, in radians, or `error`.
    names_patient: bool = False  # Whether a DICOM series gets the patient's details.

    def __len__(self) -> int:
        return math.prod(self.stack.values())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.framing.shape

    def real(self, index: int) -> np.ndarray:
        """For formats that hold no complex values."""
        return np.abs(self.image(index)) if self.quantity == "magnitude" else self.image(index)

    def limits(self) -> tuple[float, float]:
        """The real values that become black and white."""
        if self.quantity == "phase":
            return -math.pi, math.pi
        return 0.0, max(float(self.real(index).max()) for index in range(len(self)))

    def levels(self, index: int, black: float, white: float) -> np.ndarray:
        """16-bit grey levels."""
        return np.rint((self.real(index).astype(float) - black) / (white - black or 1) * 65535).astype("<u2")

    def affine(self) -> np.ndarray | None:
        """From (row, column, slice) to LPS, if the file says where the slices lie and they form one even stack."""
        affines = self.scan.affines
        return None if affines is None else volume_affine(affines, self.shape, self.stack["slice"])
