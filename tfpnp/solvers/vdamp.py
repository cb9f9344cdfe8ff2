"""Variable-density approximate message passing, for one coil or many, with thresholds or a denoiser."""

from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from tfpnp.denoisers import Denoiser, Noise
from tfpnp.denoisers.thresholding import DAUBECHIES, soft_threshold
from tfpnp.errors import require
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.density import estimate_probabilities
from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.divergence import denoiser_divergences
from tfpnp.solvers.shared import blend
from tfpnp.solvers.sure import sure_thresholds
from tfpnp.transforms.algebra import power
from tfpnp.transforms.fourier import fft
from tfpnp.transforms.subbands import Subbands
from tfpnp.transforms.wavelets import HAAR

ONE_COIL = MappingProxyType({"coils": 1})
SETTLED = 1e-3
SHIFTS = ((1, 2), (2, 7), (7, 5))


@dataclass(frozen=True)
class Sampling:
    """What stays fixed: 1 / probability where sampled, each subband's power spectrum, and the coefficients in view."""

    compensation: Tensor
    spectra: Tensor
    support: Tensor


@dataclass(frozen=True)
class VdampState:
    """corrected: the estimate after the Onsager step. error: the predicted mean variance. Both are coefficients'."""

    sampling: Sampling
    corrected: Tensor
    estimate: Tensor
    error: Tensor
    image: Tensor
    change: Tensor
    count: Tensor
    done: Tensor


class PVdamp(Solver[VdampState]):
    """P-VDAMP (Millard et al. 2022), of which the other VDAMP solvers are cases.

    A density-compensated gradient step gives coefficients r whose error has a predicted variance τ. They are soft
    thresholded at `eta` times SURE's choice, damped, and corrected by their divergence α. It stops when τ rises or
    settles. The image has the measured samples put back.

    It assumes that points were sampled independently with `probabilities`, by default estimated from the mask.
    """

    name = "p_vdamp"
    iterations = 20
    denoiser_calls = 0
    wavelet = DAUBECHIES
    fits_gain = False
    needs_least_squares = True
    parameters: tuple[Parameter, ...] = (
        Parameter("eta", 0.3, 3.3, default=1.0),
        Parameter("damping", 0.1, 1.0, default=0.75),
    )
    observed = ("change",)
    observed_values = (("error", 1),)

    def __init__(self, denoiser: Denoiser, *, probabilities: Any = None, **options: Any) -> None:
        super().__init__(denoiser, **options)
        self.probabilities = None if probabilities is None else torch.as_tensor(probabilities, dtype=torch.float32)
        if self.probabilities is not None:
            require(((self.probabilities >= 0) & (self.probabilities <= 1)).all(), "probabilities must be in [0, 1]")

    def check(self, problem: Problem) -> None:
        super().check(problem)
        cartesian = isinstance(problem.operator, CartesianOperator)
        require(cartesian, f"solver {self.name} needs Cartesian MRI, since it predicts its error from the mask")
        coils = problem.measurements.shape[1]
        suits = self.needs_conditions.get("coils", coils) == coils
        require(suits, f"solver {self.name} takes one coil, but the data have {coils}")

    def start(self, problem: Problem) -> VdampState:
        basis, zero = Subbands.of(self.wavelet, problem.backprojection), torch.zeros_like(problem.scale)
        mask = self._operator(problem).mask.expand(len(problem), 1, *basis.shape)
        probabilities = (
            estimate_probabilities(mask) if self.probabilities is None else self.probabilities.to(mask.device)
        )
        fits = probabilities.shape[-2:] == basis.shape
        require(fits, f"probabilities of shape {tuple(probabilities.shape)} do not fit k-space of {basis.shape}")
        spectra = _spectra(basis, mask.device).expand(len(problem), -1, -1, -1)
        sampling = Sampling(mask / probabilities.clamp_min(1e-4), spectra, basis.support(problem.support))
        nothing, image = torch.zeros_like(sampling.support, dtype=torch.complex64), problem.zero_filled
        return VdampState(sampling, nothing, nothing, zero + 1, image, 0 * image, zero, zero.flatten() > 0)

    def step(self, problem: Problem, state: VdampState, parameters: Parameters) -> VdampState:
        basis, operator, support = (
            Subbands.of(self.wavelet, state.image),
            self._operator(problem),
            state.sampling.support,
        )
        residual = problem.measurements - operator.forward(basis.synthesise(state.corrected))
        noisy = state.corrected + basis.analyse(operator.adjoint(state.sampling.compensation * residual))
        variance = _predicted_variance(problem, operator, basis, state.sampling, residual.detach())
        estimate, slope, image = self.shrink(problem, state, basis, noisy, variance, parameters.eta)

        damping = torch.where(state.count > 0, parameters.damping, 1)
        estimate, slope = blend(state.estimate, estimate, damping), (damping * slope).clamp(0, 0.99)
        corrected = (estimate - basis.spread(slope) * noisy) * support
        gain = 1 / (1 - slope)
        if self.fits_gain:
            gain = basis.total((corrected.conj() * noisy).real) / (basis.total(power(corrected)) + 1e-12)

        image = image * problem.support
        image = problem.constrain(image - problem.gradient(image))
        error = variance.mean((1, 2, 3), keepdim=True)
        rose, done = ((error > share * state.error) & (state.count > 1) for share in (1, 1 - SETTLED))
        image = torch.where(rose, state.image, image)
        corrected = corrected * basis.spread(gain)
        return VdampState(
            state.sampling, corrected, estimate, error, image, image - state.image, state.count + 1, done.flatten()
        )

    def shrink(
        self, problem: Problem, state: VdampState, basis: Subbands, noisy: Tensor, variance: Tensor, eta: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The denoised coefficients, their divergence in each subband, and the image to show.

        That image is averaged over a few shifts of the wavelet grid. The iteration itself uses none.
        """
        threshold, size = basis.spread(eta * sure_thresholds(basis, noisy, variance)), noisy.detach().abs()
        slopes = (size > threshold) * (1 - threshold.detach() / (2 * size.clamp_min(1e-12)))
        estimate, image = soft_threshold(noisy, threshold), basis.synthesise(noisy)
        views = [basis.synthesise(estimate)]
        for shift in SHIFTS:
            moved = soft_threshold(basis.analyse(image.roll(shift, (2, 3))), threshold)
            views.append(basis.synthesise(moved).roll((-shift[0], -shift[1]), (2, 3)))
        return estimate, basis.mean(slopes, state.sampling.support), torch.stack(views).mean(0)

    def image(self, state: VdampState) -> Tensor:
        return state.image

    def done(self, state: VdampState) -> Tensor:
        return state.done

    def _operator(self, problem: Problem) -> CartesianOperator:
        assert isinstance(problem.operator, CartesianOperator)
        return replace(problem.operator, real=False)


class Vdamp(PVdamp):
    """VDAMP-S (Millard et al. 2020): one coil, and the Onsager step's gain fitted by least squares."""

    name = "vdamp"
    iterations = 30
    needs_conditions = ONE_COIL
    fits_gain = True
    parameters = (PVdamp.parameters[0], replace(PVdamp.parameters[1], default=1.0))


class VdampAlpha(Vdamp):
    """VDAMP-α: the gain is 1 / (1 − α)."""

    name = "vdamp_alpha"
    fits_gain = False


class PdVdamp(PVdamp):
    """P-VDAMP with an image denoiser that is told `eta` times the predicted deviations, and one joint probe.

    No code or full description of it is published: this is a construction from P-VDAMP and D-VDAMP.
    """

    name = "pd_vdamp"
    iterations = 15
    denoiser_calls = 2
    wavelet = HAAR

    def shrink(
        self, problem: Problem, state: VdampState, basis: Subbands, noisy: Tensor, variance: Tensor, eta: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        support, image = state.sampling.support, basis.synthesise(noisy)
        image = image.real.to(image.dtype) if problem.real else image
        std, each = (eta * (v / 2 + 1e-20).sqrt() for v in (basis.mean(variance, support), variance))
        noise = Noise(std, self.wavelet, each)
        denoised = self.denoise(problem, image, noise)
        slope = denoiser_divergences(self.denoiser, problem, image, denoised, noise, support=support, count=state.count)
        return basis.analyse(denoised), slope * problem.components / 2, denoised


class DVdamp(PdVdamp):
    """D-VDAMP (Metzler and Wetzstein 2021): VDAMP-S with an image denoiser, here with one joint probe."""

    name = "d_vdamp"
    iterations = 10
    needs_conditions = ONE_COIL
    fits_gain = True
    parameters = Vdamp.parameters


def _spectra(basis: Subbands, device: torch.device) -> Tensor:
    """(1, subbands, height, width): |F ψ|² of an atom in the middle of each subband, summing to 1."""
    bands = [torch.zeros(len(basis.shapes), 1, *shape, device=device) for shape in basis.shapes]
    for index, band in enumerate(bands):
        band[index, 0, (band.shape[2] - 1) // 2, (band.shape[3] - 1) // 2] = 1
    spectra = power(fft(basis.wavelet.synthesise(bands, basis.shape))).transpose(0, 1)
    return spectra / spectra.sum((2, 3), keepdim=True).clamp_min(1e-12)


def _predicted_variance(
    problem: Problem, operator: CartesianOperator, basis: Subbands, sampling: Sampling, residual: Tensor
) -> Tensor:
    """τ_j = a_jᴴ K a_j: K is the coils' covariance of aliasing and noise in j's subband, a_j the maps' mean at j."""
    coils, weight = residual.shape[1], sampling.compensation
    samples = residual.flatten(2)
    aliasing = (sampling.spectra * weight * (weight - 1)).flatten(2)
    noise = 2 * problem.noise_std**2 * (sampling.spectra * weight).sum((2, 3), keepdim=True)
    maps = torch.ones_like(residual[:, None]) if operator.maps is None else operator.maps
    variances = []
    for index, means in enumerate(basis.block_means(maps.flatten(1, 2))):
        covariance = (samples * aliasing[:, index, None]) @ samples.mH
        a = means.unflatten(1, (-1, coils)).flatten(3)
        variances.append((a.conj() * (covariance[:, None] @ a)).real.sum(2) + noise[:, index] * power(a).sum(2))
    return torch.cat(variances, 2)[:, :, None].clamp_min(0)
