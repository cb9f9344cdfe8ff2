"""Coil maps by ESPIRiT (Uecker et al., Magnetic Resonance in Medicine 2014)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.hardware import upload
from tfpnp.mri.calibration.patches import calibration_matrix, null_space_power
from tfpnp.mri.calibration.phase import in_phase_with, reference_coil
from tfpnp.transforms.algebra import power, root_sum_of_squares
from tfpnp.transforms.fourier import ifft, resize_centre

THRESHOLD = 0.005  # Of the largest singular value.
NOISE_MARGIN = 1.15  # Over the largest singular value that noise alone would have.
SUPPORT = 0.8  # A pixel with a larger eigenvalue is always kept.
REFERENCE_SUPPORT = 0.9  # The same for a reference scan, whose ghosts of anything that moved must stay out.
SHORTFALL = 15.0  # So is one whose eigenvalue falls short of 1 by up to this many times the tissue's mean.
FOLDED = 0.96  # The least second eigenvalue where two parts of the object lie on top of each other.
FOLDED_SHARE = 3e-4  # Of the energy, in such second eigenvectors.
SURELY_FOLDED = 0.99  # Energy under a second eigenvalue this high counts three times.
COARSE_SIDE = 48
MATRICES_AT_ONCE = 2**14  # cuSOLVER is reported to fail from about 31,000 (PyTorch issue 166004).


@dataclass(frozen=True)
class Eigenmaps:
    """Leading eigenvectors (batch, sets, coils, h, w), on any centred grid.

    margins: (batch, sets, h, w), by which their eigenvalues pass the least that is kept.
    """

    vectors: Tensor
    margins: Tensor

    def maps(self, shape: tuple[int, ...]) -> Tensor:
        """(batch, sets, coils, height, width): of unit norm on the support, and zero outside it."""
        vectors, margins = resample(self.vectors, shape), resample(self.margins, shape)
        return vectors * ((margins > 0) / root_sum_of_squares(vectors, 2))[:, :, None]


def espirit(
    block: Tensor,
    shape: tuple[int, ...],
    device: torch.device | None = None,
    *,
    support: float = SUPPORT,
    may_fold: bool = True,
) -> list[Eigenmaps]:
    """For each slice of a fully sampled (batch, coils, h, w) block, one set of maps, or two if its view is folded.

    The operator has few harmonics, so one set is found on a coarse grid. Two sets may swap from pixel to pixel.
    The block is on the host, where its few large matrices are decomposed: cuSOLVER would take those one by one too.
    The work for each pixel is done on the device, by default the host too.
    """
    kernels, noise_power = _signal_kernels(block)
    kernels, tapered, noise_energy = upload([kernels, *_tapered(block, noise_power)], device or block.device)
    coarse = tuple(min(side, COARSE_SIDE) for side in shape)
    vectors, values = _decompose(kernels, coarse)
    images = ifft(resize_centre(tapered, coarse))
    noise = noise_energy / math.prod(coarse)
    seen = power((vectors.conj() * images[:, None]).sum(2))
    signal = (seen - 2 * noise).clamp_min(0)
    brightness = signal.sum(1) / signal.sum((1, 2, 3)).clamp_min(1e-30).view(-1, 1, 1)

    tissue = brightness / (brightness + 0.1 * brightness.mean((1, 2), keepdim=True) + 1e-30)
    reference = reference_coil(vectors[:, 0], tissue)
    vectors = in_phase_with(reference, vectors)

    # Noise lowers the eigenvalues of tissue. The support widens with it, up to the whole view.
    shortfall = 1 - (brightness * values[:, 0]).sum((1, 2))
    least = (1 - SHORTFALL * shortfall).clamp_max(support).view(-1, 1, 1, 1)
    found = batches.split(Eigenmaps(vectors[:, :1], values[:, :1] - least), len(block))
    if not may_fold:
        return found

    # Second eigenvalues also come near 1 by chance, where they hold no signal.
    certainty = (values[:, 1] > FOLDED) + 2 * (values[:, 1] > SURELY_FOLDED)
    second = (certainty * (seen[:, 1] - 4 * noise[:, 0]).clamp_min(0)).sum((1, 2))
    folded = second > FOLDED_SHARE * power(images).sum((1, 2, 3))
    for i in folded.cpu().nonzero()[:, 0].tolist():
        fine, values = _decompose(kernels[i : i + 1], shape)
        margins = torch.cat([values[:, :1] - least[i], values[:, 1:] - FOLDED], 1)
        found[i] = Eigenmaps(in_phase_with(reference[i : i + 1], fine), margins)
    return found


def _signal_kernels(block: Tensor) -> tuple[Tensor, Tensor]:
    """The convolution that keeps what patches of signal have in common, and the (batch,) power of the block's noise.

    The strongest pattern is always kept, so that even noise alone gets maps.
    """
    matrix, kernel = calibration_matrix(block)
    energies, basis = torch.linalg.eigh(matrix @ matrix.mH)  # Faster than an SVD, and exact enough above THRESHOLD.
    singular = energies.clamp_min(0).sqrt()
    largest = singular[:, -1:]
    noise_power = null_space_power(energies, matrix.shape[1:])
    noise_edge = noise_power.sqrt()[:, None] * sum(map(math.sqrt, matrix.shape[1:]))
    signal = singular >= (NOISE_MARGIN * noise_edge).clamp(THRESHOLD * largest, largest)
    return _correlations(basis * signal[:, None], *kernel), noise_power


def _tapered(block: Tensor, noise_power: Tensor) -> tuple[Tensor, Tensor]:
    """The block under a window, and the (batch, 1, 1, 1) energy of the noise in each of its coils."""
    rows, columns = (torch.hann_window(n + 2, periodic=False)[1:-1] for n in block.shape[2:])
    window = rows[:, None] * columns
    return block * window.sqrt(), noise_power.view(-1, 1, 1, 1) * window.sum()


def _correlations(basis: Tensor, height: int, width: int) -> Tensor:
    """The projection onto the basis, averaged over patch positions: a (batch, coils, coils, ·, ·) convolution."""
    projection = (basis @ basis.mH).unflatten(2, (-1, height, width)).unflatten(1, (-1, height, width))
    coils = projection.shape[1]
    kernels = projection.new_zeros(len(basis), coils, coils, 2 * height - 1, 2 * width - 1)
    for row in range(height):
        for column in range(width):
            kernels[..., row : row + height, column : column + width] += projection[:, :, row, column].flip(-2, -1)
    return kernels / (height * width)


def _decompose(kernels: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The two leading eigenvectors (batch, 2, coils, height, width) and eigenvalues at each pixel."""
    harmonics = [
        torch.exp(2j * math.pi * _centred(side)[:, None] * _centred(taps) / side)
        for side, taps in zip(shape, kernels.shape[-2:], strict=True)
    ]
    matrices = torch.einsum("bcdij,yi,xj->byxcd", kernels, *upload(harmonics, kernels.device))
    parts = [_two_leading(part) for part in matrices.flatten(0, 2).split(MATRICES_AT_ONCE)]
    vectors, values = (torch.cat(part).flip(-1).unflatten(0, matrices.shape[:3]) for part in zip(*parts, strict=True))
    return vectors.to(kernels.dtype).permute(0, 4, 3, 1, 2), values.float().permute(0, 3, 1, 2)


def _two_leading(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvectors and eigenvalues, in rising order."""
    if matrices.is_cuda:  # Batches of complex64 are reported to give wrong vectors there (PyTorch issue 192483).
        matrices = matrices.to(torch.complex128)
    values, vectors = torch.linalg.eigh(matrices)
    return vectors[..., -2:], values[..., -2:]


def _centred(length: int) -> Tensor:
    return torch.arange(length) - length // 2


def resample(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Periodic cubic (Catmull-Rom) interpolation between centred grids."""
    matrices = [_cubic_weights(*sides).T.to(values.dtype) for sides in zip(values.shape[-2:], shape, strict=True)]
    for weights in upload(matrices, values.device):
        values = values.mT @ weights
    return values


def _cubic_weights(coarse: int, fine: int) -> Tensor:
    position = _centred(fine) * (coarse / fine) + coarse // 2
    distance = ((position[:, None] - torch.arange(coarse) + coarse / 2) % coarse - coarse / 2).abs()
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = -0.5 * (distance - 1) * (distance - 2) ** 2
    return torch.where(distance < 1, near, far * (distance < 2))
