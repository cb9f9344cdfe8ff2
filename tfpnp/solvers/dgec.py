"""Denoising generalised expectation consistency, and VAMP as its case of one subband."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.denoisers import Noise
from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.divergence import Probing, denoiser_divergences, divergences
from tfpnp.solvers.shared import blend
from tfpnp.transforms.algebra import conjugate_gradients, dot, power
from tfpnp.transforms.probes import random_signs
from tfpnp.transforms.subbands import PIXELS, Subbands
from tfpnp.transforms.wavelets import HAAR

LEAST, MOST = 1e-4, 0.99  # Of a divergence, so that messages and their variances stay finite.
TINY_VARIANCE = 1e-12
EXCESS_KEPT = 0.55
SWING = 0.6
MOST_RISES = 4


@dataclass(frozen=True)
class Message:
    """Coefficients, and the variance E|error|² that is claimed for them in each subband."""

    mean: Tensor
    variance: Tensor


@dataclass(frozen=True)
class GecState:
    """to_linear: r₁ and 1/γ₁. noise: the deviations that the denoiser was told. slope: its damped divergences.

    caution: what the damping is multiplied by. rises: how many times running the claimed variance has risen.
    """

    to_linear: Message
    noise: Tensor
    slope: Tensor
    support: Tensor
    image: Tensor
    removed: Tensor
    change: Tensor
    caution: Tensor
    rises: Tensor
    count: Tensor

    @property
    def claimed(self) -> Tensor:
        return self.to_linear.variance.sqrt()


class Dgec(Solver[GecState]):
    """D-GEC (Shastri, Ahmad, Metzler and Schniter 2022) on Haar coefficients c = Ψ x, with B = A Ψᵀ.

    Each stage maps a message (r, v) to an estimate c with divergences d, and passes on what it has added:
    (c − d r) / (1 − d), with variance v d / (1 − d). The linear stage solves (Bᴴ B + σ²/v) c = Bᴴ y + (σ²/v) r by
    conjugate gradients; the other denoises. `damping` is the share of the new d and message after the denoiser.

    The first errors are aliasing, not noise, and a network told their true size keeps them. So it is told 2.5 times
    that at first, and the excess nearly halves at each iteration.

    Line masks do not mix a subband's coefficients as the theory assumes, and some errors then flip and grow at each
    iteration. So a sample's damping halves for good whenever its image takes back over 0.6 of its last change.
    Others drift away slowly, so a sample stops once its claimed variance has risen four times running.

    `mu` multiplies the linear stage's precisions and `eta` the denoiser's deviations. Means over a subband leave out
    the coefficients that the coils cannot see. Subclasses choose the probes and the number of EM steps.
    """

    name = "dgec"
    wavelet = HAAR
    probing: Probing = Probing.joint
    em_steps = 0
    starts_at_zero = True
    first_excess = 1.5
    cg_steps = 10
    denoiser_calls = 2
    needs_least_squares = True
    parameters: tuple[Parameter, ...] = (
        Parameter("mu", 0.05, 20.0, default=1.0),
        Parameter("eta", 0.3, 3.3, default=1.0),
        Parameter("damping", 0.02, 1.0, default=0.3),
    )
    searched = ("damping",)
    observed = ("removed", "change")
    observed_values = (*((name, HAAR.subbands) for name in ("noise", "claimed", "slope")), ("caution", 1))

    def start(self, problem: Problem) -> GecState:
        """The first message is zero, with the image's energy as its variance.

        The authors start from Bᴴ y, whose error lies wholly where nothing was measured. The first linear stage then
        has nothing to correct, yet claims to have gained; on single-coil line masks the iteration stalls there.
        """
        basis, zeros = Subbands.of(self.wavelet, problem.backprojection), torch.zeros_like(problem.backprojection)
        mean, support = basis.analyse(problem.backprojection), basis.support(problem.support)
        probe = random_signs(support.shape[1:], -torch.ones_like(problem.scale), real=problem.real) * support
        passed = basis.mean(power(_gram(problem, basis, probe)), support).clamp_min(0.01)
        variance = basis.mean(power(mean), support) / passed + TINY_VARIANCE
        zero = torch.zeros_like(problem.scale)
        return GecState(
            to_linear=Message(0 * mean if self.starts_at_zero else mean, variance),
            noise=variance.sqrt(),
            slope=torch.ones_like(variance),
            support=support,
            image=problem.zero_filled,
            removed=zeros,
            change=zeros,
            caution=zero + 1,
            rises=zero,
            count=zero,
        )

    def step(self, problem: Problem, state: GecState, parameters: Parameters) -> GecState:
        basis = Subbands.of(self.wavelet, state.image)

        given = replace(state.to_linear, variance=state.to_linear.variance / parameters.mu)
        for remaining in reversed(range(self.em_steps + 1)):
            fitted, slope = self._linear_stage(problem, state, basis, given)
            given = _tuned(given, fitted, slope, basis, state.support) if remaining else given
        given = _extrinsic(given, fitted, slope, basis)

        noisy = basis.synthesise(given.mean)
        excess = self.first_excess if self.denoiser.keeps_aliasing else 0.0
        inflation = 1 + excess * EXCESS_KEPT**state.count
        given = replace(given, variance=given.variance * (inflation * parameters.eta) ** 2)
        for remaining in reversed(range(self.em_steps + 1)):
            noise = Noise((given.variance / problem.components).sqrt(), self.wavelet)
            image = self.denoise(problem, noisy, noise)
            denoised = basis.analyse(image)
            slope = self.denoiser_slope(problem, state, parameters, noisy, image, noise)
            given = _tuned(given, denoised, slope, basis, state.support) if remaining else given
        shown = image * problem.support
        change = shown - state.image
        swings = (dot(change, state.change) < -SWING * dot(state.change, state.change)) & (state.count > 1)
        caution = torch.where(swings, state.caution / 2, state.caution)
        damping = torch.where(state.count > 0, caution * parameters.damping, 1)
        slope = blend(state.slope.sqrt(), slope.abs().clamp(LEAST, MOST).sqrt(), damping) ** 2
        new, old = _extrinsic(given, denoised, slope, basis), state.to_linear

        deviation = blend(old.variance.sqrt(), new.variance.sqrt(), damping)
        rose = deviation.square().sum(1, keepdim=True) > old.variance.sum(1, keepdim=True)
        return GecState(
            to_linear=Message(blend(old.mean, new.mean, damping) * state.support, deviation**2),
            noise=noise.std,
            slope=slope,
            support=state.support,
            image=shown,
            removed=noisy - image,
            change=change,
            caution=caution,
            rises=(state.rises + 1) * rose,
            count=state.count + 1,
        )

    def done(self, state: GecState) -> Tensor:
        return state.rises.flatten() >= MOST_RISES

    def denoiser_slope(
        self, problem: Problem, state: GecState, parameters: Parameters, noisy: Tensor, image: Tensor, noise: Noise
    ) -> Tensor:
        options = {"support": state.support, "count": 2 * state.count + 1}
        slope = denoiser_divergences(self.denoiser, problem, noisy, image, noise, probing=self.probing, **options)
        # The probes are constants to the gradient. The usual law lends it their dependence on the parameters.
        usual = _usual_odds(problem, state, image, noise)
        return slope + (slope * (1 - slope)).clamp_min(0) * (usual / usual.detach() - 1)

    def image(self, state: GecState) -> Tensor:
        return state.image

    def _linear_stage(
        self, problem: Problem, state: GecState, basis: Subbands, given: Message
    ) -> tuple[Tensor, Tensor]:
        """Both the estimate and the probe start from their input, so d belongs to the truncated solve that is used."""
        weights = basis.spread(problem.components * problem.working_noise**2 / given.variance)

        def correction(residual: Tensor) -> Tensor:
            return conjugate_gradients(lambda c: _gram(problem, basis, c) + weights * c, residual, self.cg_steps)

        fitted = given.mean - correction(basis.analyse(problem.gradient(basis.synthesise(given.mean))))
        probe = random_signs(fitted.shape[1:], 2 * state.count, real=problem.real)
        size = weights.rsqrt()

        # Weighted by the deviations the Jacobian is a contraction, so no subband's probe drowns another's.
        def response(q: Tensor) -> Tensor:
            return q - correction(_gram(problem, basis, size * q)) / size

        slope = divergences(response, basis, state.support, probe, self.probing)
        return fitted, slope.abs().clamp(LEAST, MOST)


class DgecPublished(Dgec):
    """As its authors run it: one probe for each of the 13 subbands, and 20 CG steps."""

    name = "dgec_published"
    probing = Probing.separate
    cg_steps = 20
    denoiser_calls = 14


class DgecEm(Dgec):
    """Two EM steps tune the variances before each stage, so that the predicted error follows the true one."""

    name = "dgec_em"
    em_steps = 2
    denoiser_calls = 6


class DgecPredicted(Dgec):
    """No denoiser probes: one call an iteration.

    The divergences are guessed from each subband's SNR, and `divergence` multiplies the odds of that guess.
    """

    name = "dgec_predicted"
    denoiser_calls = 1
    parameters = (*Dgec.parameters, Parameter("divergence", 0.1, 10.0, default=1.0, size=HAAR.subbands))

    def denoiser_slope(
        self, problem: Problem, state: GecState, parameters: Parameters, noisy: Tensor, image: Tensor, noise: Noise
    ) -> Tensor:
        odds = parameters.divergence * _usual_odds(problem, state, image, noise)
        return odds / (1 + odds)


class DdVamp(Dgec):
    """DD-VAMP (Sarkar, Ahmad and Schniter 2021): the same iteration with one variance for the whole image.

    It starts from Aᴴ y: from zero, one gain for all frequencies would blow up the densely sampled centre of k-space.
    """

    name = "dd_vamp"
    wavelet = PIXELS
    starts_at_zero = False
    first_excess = 0.0
    observed_values = (("noise", 1), ("claimed", 1), ("slope", 1), ("caution", 1))


def _usual_odds(problem: Problem, state: GecState, denoised: Tensor, noise: Noise) -> Tensor:
    """The odds d / (1 − d) of the shipped denoiser's divergences are close to 0.15 SNR^0.3 in every subband."""
    basis = Subbands.of(noise.wavelet, denoised)
    energy = basis.mean(power(basis.analyse(denoised)), state.support) + TINY_VARIANCE
    return 0.15 * (energy / (problem.components * noise.std**2)) ** 0.3


def _gram(problem: Problem, basis: Subbands, coefficients: Tensor) -> Tensor:
    return basis.analyse(problem.operator.normal(basis.synthesise(coefficients)))


def _extrinsic(given: Message, estimate: Tensor, slope: Tensor, basis: Subbands) -> Message:
    mean = given.mean + (estimate - given.mean) * basis.spread(1 / (1 - slope))
    return Message(mean, given.variance * slope / (1 - slope) + TINY_VARIANCE)


def _tuned(given: Message, estimate: Tensor, slope: Tensor, basis: Subbands, support: Tensor) -> Message:
    """One EM step for the variances."""
    variance = basis.mean(power(estimate - given.mean), support) + slope.clamp(LEAST, MOST) * given.variance
    return replace(given, variance=variance + TINY_VARIANCE)
