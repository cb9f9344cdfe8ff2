"""Denoising generalised expectation consistency, and VAMP as its case of one subband."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tfpnp.denoisers import Noise
from tfpnp.errors import require
from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.divergence import Probing, denoiser_divergences
from tfpnp.solvers.guarded import Guarded
from tfpnp.solvers.messages import (
    LEAST,
    MOST,
    TINY_VARIANCE,
    GecState,
    Message,
    Scheme,
    Stage,
    Stages,
    first_probe,
    gram,
    linear_solve,
)
from tfpnp.solvers.steady import Steady
from tfpnp.transforms.algebra import power
from tfpnp.transforms.subbands import PIXELS, Subbands
from tfpnp.transforms.wavelets import HAAR

SCHEMES: dict[str, type[Scheme]] = {"steady": Steady, "guarded": Guarded}


class Dgec(Solver[GecState]):
    """D-GEC (Shastri, Ahmad, Metzler and Schniter 2022) on Haar coefficients c = Ψ x, with B = A Ψᵀ.

    Each stage maps a message (r, v) to an estimate c with divergences d, and passes on what it has added:
    (c − d r) / (1 − d), with variance v d / (1 − d). The linear stage solves (Bᴴ B + σ²/v) c = Bᴴ y + (σ²/v) r by
    conjugate gradients; the other denoises. Means over a subband leave out the coefficients that the coils cannot see.

    Attributes:
        scheme: How the messages are damped and their variances corrected: `steady` or `guarded`. It decides the
            parameters.
        probes: The denoiser's divergences are measured, by further calls. If not, they are guessed from each subband's
            signal-to-noise ratio, and the parameter `divergence` corrects the guess.
        flips: The denoiser sees the image another way up at each iteration, which averages out some of its errors.
        em_steps: How often expectation maximisation tunes the variances before each stage.
    """

    name = "dgec"
    option_names = ("cg_steps", "scheme", "probes", "flips")
    cg_steps = 8
    scheme = "steady"
    probes = False
    flips = True
    wavelet = HAAR
    probing: Probing = Probing.joint
    em_steps = 0
    starts_at_zero = True
    first_excess = 1.5
    needs_least_squares = True
    searched = ("damping",)
    observed = ("removed", "change")

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        if self.probes:
            return self._scheme.parameters
        return (*self._scheme.parameters, Parameter("divergence", 0.1, 10.0, default=1.0, size=self.wavelet.subbands))

    @property
    def observed_values(self) -> tuple[tuple[str, int], ...]:  # type: ignore[override]
        common = ((name, self.wavelet.subbands) for name in ("noise", "claimed", "slope"))
        return (*common, *self._scheme.observed_values)

    @property
    def denoiser_calls(self) -> int:  # type: ignore[override]
        probes = self.wavelet.subbands if self.probing is Probing.separate else 1
        return (1 + self.em_steps) * (1 + probes if self.probes else 1)

    @property
    def _scheme(self) -> Scheme[Any]:
        require(self.scheme in SCHEMES, f"unknown scheme {self.scheme!r}; choose from: {', '.join(SCHEMES)}")
        return SCHEMES[self.scheme](self)

    def basis(self, state: GecState) -> Subbands:
        return Subbands.of(self.wavelet, state.image)

    def start(self, problem: Problem) -> GecState:
        """The first message is zero, with the image's energy as its variance.

        The authors start from Bᴴ y, whose error lies wholly where nothing was measured. The first linear stage then
        has nothing to correct, yet claims to have gained; on single-coil line masks the iteration stalls there.
        """
        basis = Subbands.of(self.wavelet, problem.backprojection)
        mean = basis.analyse(problem.backprojection)
        support = basis.support(problem.support)
        passed = basis.mean(power(gram(problem, basis, first_probe(problem, support))), support).clamp_min(0.01)
        variance = basis.mean(power(mean), support) / passed + TINY_VARIANCE
        zeros = torch.zeros_like(problem.backprojection)
        common = GecState(
            to_linear=Message(0 * mean if self.starts_at_zero else mean, variance),
            noise=variance.sqrt(),
            slope=torch.ones_like(variance),
            support=support,
            image=problem.zero_filled,
            removed=zeros,
            change=zeros,
            count=torch.zeros_like(problem.scale),
        )
        return self._scheme.start(problem, common)

    def step(self, problem: Problem, state: GecState, parameters: Parameters) -> GecState:
        scheme = self._scheme
        basis = self.basis(state)

        linear = self._linear_stage(problem, state, scheme.to_linear(state, parameters))
        for _ in range(self.em_steps):
            linear = self._linear_stage(problem, state, _tuned(linear, basis, state.support))

        given = scheme.to_denoiser(state, parameters, linear)
        noisy = basis.synthesise(given.mean)
        denoising, denoised = self._denoising_stage(problem, state, parameters, given, noisy)
        for _ in range(self.em_steps):
            given = _tuned(denoising, basis, state.support)
            denoising, denoised = self._denoising_stage(problem, state, parameters, given, noisy)

        image = denoised * problem.support
        after = replace(
            state,
            noise=(given.variance / problem.components).sqrt(),
            image=image,
            removed=noisy - denoised,
            change=image - state.image,
            count=state.count + 1,
        )
        return scheme.feed_back(problem, state, after, parameters, Stages(linear, denoising))

    def done(self, state: GecState) -> Tensor | None:
        return self._scheme.done(state)

    def image(self, state: GecState) -> Tensor:
        return state.image

    def _linear_stage(self, problem: Problem, state: GecState, given: Message) -> Stage:
        basis = self.basis(state)
        weights = problem.components * problem.working_noise**2 / given.variance
        gradient = basis.analyse(problem.gradient(basis.synthesise(given.mean)))
        fitted = given.mean - linear_solve(problem, basis, weights, gradient, self.cg_steps)
        return Stage(given, fitted, self._scheme.linear_divergence(problem, state, weights))

    def _denoising_stage(
        self, problem: Problem, state: GecState, parameters: Parameters, given: Message, noisy: Tensor
    ) -> tuple[Stage, Tensor]:
        """The stage, and its estimate as an image. `noisy` is the given message as an image."""
        basis = self.basis(state)
        noise = Noise((given.variance / problem.components).sqrt(), self.wavelet)
        flip = state.count if self.flips else None
        image = self.denoise(problem, noisy, noise, flip=flip)
        estimate = basis.analyse(image)

        snr = (basis.mean(power(estimate), state.support) + TINY_VARIANCE) / given.variance
        usual = self._scheme.usual_odds(snr)
        if self.probes:
            measured = denoiser_divergences(
                self.denoiser,
                problem,
                noisy,
                image,
                noise,
                support=state.support,
                count=2 * state.count + 1,
                probing=self.probing,
                flip=flip,
            )
            # The probes are constants to the gradient. The guess lends it their dependence on the parameters.
            divergence = measured + (measured * (1 - measured)).clamp_min(0) * (usual / usual.detach() - 1)
        else:
            odds = parameters.divergence * usual
            divergence = odds / (1 + odds)
        return Stage(given, estimate, divergence), image


class DgecPredicted(Dgec):
    """Another name for `dgec`, whose divergences are predicted unless `probes` is set."""

    name = "dgec_predicted"


class GuardedDgec(Dgec):
    """With the authors' damping, and probes."""

    cg_steps = 10
    scheme = "guarded"
    probes = True
    flips = False


class DgecPublished(GuardedDgec):
    """As its authors run it: one probe for each of the 13 subbands, and 20 CG steps."""

    name = "dgec_published"
    probing = Probing.separate
    cg_steps = 20


class DgecEm(GuardedDgec):
    """Two EM steps tune the variances before each stage, so that the predicted error follows the true one."""

    name = "dgec_em"
    em_steps = 2


class DdVamp(GuardedDgec):
    """DD-VAMP (Sarkar, Ahmad and Schniter 2021): the same iteration with one variance for the whole image.

    It starts from Aᴴ y: from zero, one gain for all frequencies would blow up the densely sampled centre of k-space.
    """

    name = "dd_vamp"
    wavelet = PIXELS
    starts_at_zero = False
    first_excess = 0.0


def _tuned(stage: Stage, basis: Subbands, support: Tensor) -> Message:
    """The stage's message after one EM step for its variances."""
    given = stage.given
    distance = basis.mean(power(stage.estimate - given.mean), support)
    return replace(given, variance=distance + stage.divergence.clamp(LEAST, MOST) * given.variance + TINY_VARIANCE)
