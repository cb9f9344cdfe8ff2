"""Simulating a batch of Cartesian scans."""

from dataclasses import dataclass

from torch import Tensor

from tfpnp import batches
from tfpnp.data.examples import Examples, Recipe
from tfpnp.mri.simulation import Loops
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.problem import Problem
from tfpnp.physics.random import noise_for_snr
from tfpnp.transforms.algebra import root_sum_of_squares
from tfpnp.transforms.fourier import fft


@dataclass(frozen=True)
class Acquisition:
    """Simulated scans, with all that is true of them. `truth` is (batch, height, width)."""

    kspace: Tensor
    mask: Tensor
    maps: Tensor | None
    noise_std: Tensor
    image: Tensor
    truth: Tensor


@dataclass(frozen=True)
class ScanRecipe(Recipe):
    """Scans whose maps and noise level are known.

    Attributes:
        image: Complex (batch, 1, height, width).
        loops: None for one uniform coil.
        folding: What the coils see from outside the field of view, if anything: (batch, coils, height, width).
        noise: Shaped like k-space, before it is scaled.
        noise_std: (batch,). `snr` replaces it, unless that is None.
        transposed: Whether rows and columns are swapped in the end.
    """

    image: Tensor
    loops: Loops | None
    folding: Tensor | None
    mask: Tensor
    noise: Tensor
    noise_std: Tensor
    snr: float | None
    real: bool
    transposed: bool

    def acquire(self) -> Acquisition:
        maps = None if self.loops is None else self.loops.maps(self.image.shape[2:])[:, None]
        coil_images = CartesianOperator(self.mask, maps).expand(self.image)
        truth = self.image[:, 0].abs()
        if self.folding is not None:
            coil_images = coil_images + self.folding
            truth = root_sum_of_squares(coil_images)
        clean = self.mask * fft(coil_images)
        noise_std = self.noise_std.view(-1, 1, 1, 1) if self.snr is None else noise_for_snr(clean, self.mask, self.snr)
        kspace = clean + noise_std * self.mask * self.noise
        scan = Acquisition(kspace=kspace, mask=self.mask, maps=maps, noise_std=noise_std, image=self.image, truth=truth)
        if self.transposed:
            return batches.map_tensors(lambda values: values.mT.contiguous(), scan)
        return scan

    def simulate(self) -> Examples:
        scan = self.acquire()
        operator = CartesianOperator(scan.mask, scan.maps, self.real)
        problem = Problem.normalised(operator, scan.kspace, scan.noise_std, real=self.real)
        truth = scan.truth / problem.scale[:, 0]
        return Examples(problem, truth, 1 / problem.scale.flatten(), exact=scan.image / problem.scale)
