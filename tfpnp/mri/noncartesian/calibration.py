"""What a scan with a trajectory says of its coils, its gradients and its field of view."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.hardware import upload
from tfpnp.mri.calibration.coils import compression, mix, whitening
from tfpnp.mri.calibration.espirit import Eigenmaps, espirit
from tfpnp.mri.calibration.finishing import ShotFinishing
from tfpnp.mri.calibration.pipeline import DEAD, Calibrated, unit_norm, with_the_images_phase
from tfpnp.mri.framing import Framing
from tfpnp.mri.noncartesian.delays import delayed, estimate_delays, evened
from tfpnp.mri.noncartesian.extent import find_grid
from tfpnp.mri.noncartesian.joint import fit_jointly
from tfpnp.mri.noncartesian.noise import estimate_covariance
from tfpnp.mri.noncartesian.shots import Shots
from tfpnp.physics.noncartesian import NonCartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.transforms.algebra import conjugate_gradients, power
from tfpnp.transforms.fourier import fft, resize_centre

COARSE_SIDE = 48  # Of the image that is fitted together with the maps.
BLOCK_SIDE = 24  # Of the centre of its coils' k-space, which ESPIRiT is given.
FITTING_STEPS = 10


@dataclass(frozen=True)
class Calibration:
    """Of one slice, and of any frames that share it.

    Attributes:
        mixing: (virtual coils, coils), which whitens and compresses.
        unmixing: (coils, virtual coils), back again.
        noise_std: After mixing, in the scan's units.
        delays: For `delayed`.
        evens: Whether spokes are `evened`.
        grid: The shape of the solver's image, of which the view is the middle.
        eigenmaps: None for one coil, or if the maps are given.
        misfit: The share of the central samples' energy that is neither noise nor fits any image.
    """

    mixing: Tensor
    unmixing: Tensor
    noise_std: float
    delays: Tensor | None
    evens: bool
    grid: tuple[int, ...]
    eigenmaps: Eigenmaps | None
    misfit: float = 0.0

    @classmethod
    def of(cls, shots: Shots, device: torch.device, *, correct_delays: bool = True) -> "Calibration":
        """All but ESPIRiT's work for each pixel is small, and is done on the host."""
        energies = power(shots.kspace).sum((1, 2))
        alive = energies > DEAD * energies.max()
        selection = torch.eye(len(alive), dtype=torch.complex64)[alive]
        live = shots.mixed(selection)
        covariance = estimate_covariance(live) if shots.covariance is None else shots.covariance[alive][:, alive]
        mixing, unmixing, noise_std = whitening(covariance[None])
        if len(selection) > 1:
            rotation = compression(mix(mixing, live.kspace[None, :, live.sampled, None]), noise_std)
            mixing, unmixing = rotation @ mixing, unmixing @ rotation.mH
        mixing, unmixing = mixing[0] @ selection, selection.T @ unmixing[0]

        delays = estimate_delays(shots.mixed(mixing)) if correct_delays else None
        found = cls(mixing, unmixing, float(noise_std) * shots.unit, delays, correct_delays, shots.shape, None)
        if shots.maps is not None:
            return found
        shots = found.corrected(shots)
        grid, misfit = find_grid(shots, found.noise_std / shots.unit)
        eigenmaps = espirit(_central_block(shots, grid), grid, device, may_fold=False)[0] if len(mixing) > 1 else None
        return replace(found, grid=grid, eigenmaps=eigenmaps, misfit=misfit)

    def corrected(self, shots: Shots) -> Shots:
        """In the virtual coils, and on the true trajectory."""
        shots = delayed(shots.mixed(self.mixing), self.delays)
        return evened(shots, self.noise_std / shots.unit) if self.evens else shots

    def zoom(self, shots: Shots) -> float:
        """The factor that keeps the image's scale, since a wider grid spreads the same samples over more pixels."""
        return math.sqrt(math.prod(shots.shape) / math.prod(self.grid))

    def applied_to(self, shots: Shots, device: torch.device, *, real: bool = False) -> Calibrated:
        """The problem of one frame, in units of `shots.unit`."""
        shots = self.corrected(shots)
        zoom = self.zoom(shots)
        noise_std = torch.tensor(zoom * self.noise_std / shots.unit)
        own = [zoom * shots.kspace, shots.frequencies, shots.sampled, noise_std]
        coils = [torch.linalg.qr(self.unmixing).R, self.unmixing]
        kspace, frequencies, sampled, noise_std, triangular, unmixing = upload(
            [one[None] for one in own + coils], device
        )

        operator = NonCartesianOperator.along(frequencies, self.grid, sampled)
        measurements = operator.weigh(kspace)
        if shots.maps is not None:
            operator = replace(operator, maps=unit_norm(upload([shots.maps[None]], device)[0]))
        elif self.eigenmaps:
            operator = replace(operator, maps=self.eigenmaps.maps(self.grid).contiguous())
            operator = with_the_images_phase(operator, measurements) if real else operator
        problem = Problem.normalised(
            replace(operator, real=real), measurements, operator.weigh_noise(noise_std), real=real
        )
        return Calibrated(problem, ShotFinishing(triangular, Framing.middle(self.grid, shots.shape)), unmixing)

    def unexplained(self, shots: Shots) -> float:
        """The share of a frame's central samples that fits no coarse image under these maps."""
        assert self.eigenmaps
        operator, measurements = self.corrected(shots).centre(self.grid, min(COARSE_SIDE, *self.grid))
        operator = replace(operator, maps=self.eigenmaps.maps(operator.shape).cpu())
        image = conjugate_gradients(operator.normal, operator.adjoint(measurements), FITTING_STEPS)
        return float(power(measurements - operator.forward(image)).sum() / power(measurements).sum())


def _central_block(shots: Shots, grid: tuple[int, ...]) -> Tensor:
    """(1, coils, ·, ·) Cartesian k-space: that of the joint fit, corrected by what it leaves unexplained."""
    operator, measurements = shots.centre(grid, min(COARSE_SIDE, *grid))
    coil_images = fit_jointly(operator, measurements)
    coil_images = coil_images + operator.grid(measurements - operator.sample(coil_images)) / operator.gain
    return resize_centre(fft(coil_images), [min(BLOCK_SIDE, *grid)] * 2)
