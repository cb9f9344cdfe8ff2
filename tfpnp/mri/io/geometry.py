"""Where images lie in the patient.

Each image has an affine from (row, column, step through the slice, 1) to mm in LPS: x runs to the patient's left, y to
the back and z to the head, as in ISMRMRD, Siemens' files and DICOM.
"""

from collections.abc import Sequence

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
TOLERANCE = 0.05  # mm. Scanners round positions to about 0.01.


def are_directions(directions: np.ndarray) -> bool:
    """Whether (..., 3, 3) holds orthogonal unit vectors. Files with no geometry have zeros there."""
    return bool(np.allclose(directions @ directions.swapaxes(-1, -2), np.eye(3), atol=0.01))


def spatial_order(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The order of parallel slices along their normal. Slices in several planes keep the order that they have."""
    if np.allclose(np.cross(normals, normals[0]), 0, atol=0.01):
        return np.argsort(positions @ normals[0], kind="stable")
    return np.arange(len(positions))


def slice_affines(centres: np.ndarray, steps: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The affine of each slice of some volumes of shape (height, width, slices), in order.

    centres: (volumes, 3), the position of the voxel at shape // 2. steps: (volumes, axes, 3), from a voxel to the next.
    """
    affines = np.tile(np.eye(4), (len(centres), shape[2], 1, 1))
    affines[..., :3, :3] = steps.swapaxes(1, 2)[:, None]
    for index in range(shape[2]):
        affines[:, index, :3, 3] = centres + (np.array([0, 0, index]) - np.array(shape) // 2) @ steps
    return affines.reshape(-1, 4, 4)


def volume_affine(affines: np.ndarray, shape: Sequence[int], slices: int) -> np.ndarray | None:
    """One affine from (row, column, slice), if each run of `slices` images is the same evenly spaced stack."""
    affine = affines[0].copy()
    if slices > 1:
        affine[:, 2] = (affines[slices - 1, :, 3] - affine[:, 3]) / (slices - 1)
    corners = np.array([[0, shape[0], 0], [0, 0, shape[1]], [0, 0, 0], [1, 1, 1]])
    expected = affine @ corners + np.arange(slices)[:, None, None] * affine[:, 2:3]
    found = (affines @ corners).reshape(-1, slices, 4, 3)
    flat = np.linalg.svd(affine[:3, :3], compute_uv=False).min() < 1e-3
    return None if flat or not np.allclose(found, expected, rtol=0, atol=TOLERANCE) else affine
