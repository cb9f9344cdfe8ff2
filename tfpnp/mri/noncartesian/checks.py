"""Checking users' samples against their trajectory, and bringing them to one form and scale."""

from dataclasses import replace

import torch

from tfpnp.arrays import as_tensor
from tfpnp.errors import require
from tfpnp.mri.calibration import plausibility
from tfpnp.mri.calibration.checks import Slice, checked_covariance, checked_maps, checked_mask, scaled
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.framing import Framing
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import fft

RINGS = 8
STRONGER = 4.0  # Times the centre's power, which no ring of a scan's k-space has.
COVERED = 0.85  # Of the centre of k-space, for its gridded image to show the true phase.


def measure_shots(given: Slice, shape: tuple[int, ...]) -> Shots:
    """Shots that hold only zeros are left out."""
    kspace = as_tensor(given.kspace, "kspace")
    frequencies = as_tensor(given.trajectory[..., :2], "the trajectory").float()
    if not kspace.numel():
        return Shots(kspace, frequencies, shape, unit=0)
    (kspace,), (unit,) = scaled(kspace[None], "kspace")
    if given.mask is not None:
        kspace = kspace * torch.tensor(checked_mask(as_tensor(given.mask, "mask"), tuple(kspace.shape[1:])))
    shots = Shots(kspace, frequencies, shape, unit if kspace.any() else 0)
    if shots.unit == 0:
        return shots
    shots = shots.take(shots.sampled.any(1))
    _require_a_central_peak(shots)
    if given.maps is not None:
        maps = checked_maps(as_tensor(given.maps, "maps").cpu(), (len(kspace), *shape))
        (maps,), (peak,) = scaled(maps[None], "maps")
        require(peak > 0, "the maps are zero everywhere")
        shots = replace(shots, maps=maps)
    if given.noise is not None:
        covariance = checked_covariance(as_tensor(given.noise, "noise_std").cpu(), len(kspace))
        shots = replace(shots, covariance=covariance / unit**2)
    return shots


def require_real(shots: Shots) -> None:
    """As for a Cartesian scan, on the gridded centre of k-space if that has no gaps."""
    side = 2 * plausibility.LOW_RESOLUTION
    if shots.maps is not None or len(shots.kspace) > 1:
        return
    operator, measurements = shots.centre(shots.shape, side)
    radius = operator.frequencies.norm(dim=3) * side
    if operator.density[0][radius <= side / 4].sum() >= COVERED * torch.pi * (side / 4) ** 2:
        gridded = fft(operator.grid(measurements))
        everywhere = torch.ones(side, side, dtype=torch.bool)
        plausibility.require_real(Measured(gridded, everywhere, Framing.whole((side, side))))


def _require_a_central_peak(shots: Shots) -> None:
    """Noise alone passes, and so does a spike."""
    radius, powers = shots.frequencies.norm(dim=2), power(shots.kspace).sum(0)
    ring = (RINGS * radius / radius.max()).long().masked_fill(~shots.sampled, -1)
    levels = [float(powers[ring == number].median().nan_to_num()) for number in range(RINGS)]
    require(
        max(levels) <= STRONGER * levels[0],
        "the trajectory does not fit k-space, which is strongest far from the trajectory's centre: "
        "are its samples in another order, or are they another scan's?",
    )
