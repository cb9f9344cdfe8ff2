"""What readers can tell from the fact that patches of one image's coils in k-space span few dimensions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfpnp.mri.calibration.block import find_block

KERNEL = 5
RANK = 62  # Coils' patches span about 2.5 times the 25 dimensions of one image's, however many coils there are.
UNEXPLAINED = 0.002  # Energy beyond that rank, for each channel. Small loops leave 0.0007, slices of a head 0.005.
RIDGE = 1e-3


def are_different_images(kspace: np.ndarray) -> bool:
    """Whether (channels, height, width) k-space is too varied to be one image seen through smooth coil maps.

    Slices that are nearly alike pass for coils, and so does anything with no fully sampled centre.
    """
    centre = _centre(kspace)
    if centre is None:
        return False
    patches = _patches(kspace[centre])
    norms = np.linalg.norm(patches, axis=1, keepdims=True)
    spectrum = np.linalg.svd(patches / norms, compute_uv=False) ** 2
    energy = _energy(kspace)
    noise = np.mean(np.median(energy[energy > 0]) * KERNEL**2 / norms**2)  # Most samples hold little else.
    return bool(spectrum[RANK:].sum() / spectrum.sum() > UNEXPLAINED * len(kspace) + noise)


def joining_phase(known: np.ndarray, other: np.ndarray, reference: np.ndarray) -> float:
    """The angle by which to turn `other`, which fills the gaps of `known`, for their sum to fit the reference.

    All are (coils, height, width) k-space. It is 0 unless the sum and the reference have a full centre.
    """
    own, centre = _centre(known + other), _centre(reference)
    if own is None or centre is None or len(known) == 1:
        return 0.0
    examples = _patches(reference[centre])
    gram = examples.conj().T @ examples
    gram += RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    # The sum's Mahalanobis distance from the reference's patches depends on the angle only through this product.
    product = np.vdot(_patches(known[own]), _patches(other[own]) @ np.linalg.inv(gram))
    return float(np.angle(-product.conj())) if product else 0.0


def _energy(kspace: np.ndarray) -> np.ndarray:
    return np.square(np.abs(kspace).astype(float)).sum(0)


def _centre(kspace: np.ndarray) -> tuple | None:
    """The index of a fully sampled block about the echo, if there is one."""
    energy = _energy(kspace)
    if not (np.isfinite(energy).all() and energy.any()):
        return None
    echo = np.unravel_index(energy.argmax(), energy.shape)
    rows, columns = (np.roll(np.arange(size), size // 2 - at) for size, at in zip(energy.shape, echo, strict=True))
    block = find_block(energy[np.ix_(rows, columns)] > 0)
    if block is None or min(side.stop - side.start for side in block) <= KERNEL:
        return None
    return (slice(None), *np.ix_(rows[block[0]], columns[block[1]]))


def _patches(block: np.ndarray) -> np.ndarray:
    """One row for each position of the kernel."""
    windows = sliding_window_view(block.astype(complex), (KERNEL, KERNEL), (1, 2))
    return windows.transpose(1, 2, 0, 3, 4).reshape(-1, len(block) * KERNEL**2)
