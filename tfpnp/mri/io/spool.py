"""Arrays that wait on disk, not in memory, until a whole volume can be written."""

from typing import BinaryIO

import numpy as np

from tfpnp.errors import require


class Spool:
    """A list of (..., height, width) arrays in single precision, kept in an open file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.starts: list[int] = []
        self.shapes: list[tuple[int, ...]] = []

    def append(self, array: np.ndarray) -> None:
        require(np.abs(array).max() <= np.finfo(np.float32).max, "its values are too large for single precision")
        self.starts.append(self.file.seek(0, 2))
        self.shapes.append(array.shape)
        self.file.write(array.astype(np.complex64).tobytes())

    def plane(self, index: int, number: int = 0) -> np.ndarray:
        """One (height, width) plane of an array, counted in C order."""
        plane = np.empty(self.shapes[index][-2:], np.complex64)
        self.file.seek(self.starts[index] + number * plane.nbytes)
        return np.frombuffer(self.file.read(plane.nbytes), plane.dtype).reshape(plane.shape)
