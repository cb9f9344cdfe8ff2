"""The scheme that keeps D-GEC steady, and its predictions true, where the sampling is not random."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters
from tfpnp.solvers.messages import LEAST, GecState, Message, Scheme, Stage, Stages, first_probe, gram
from tfpnp.solvers.shared import blend
from tfpnp.transforms.quadrature import Quadrature

MOST_LINEAR_DIVERGENCE = 0.95
MOST_DENOISER_ODDS = 3.0

PARAMETERS = (
    Parameter("mu", 0.005, 50.0, default=0.45),
    Parameter("eta", 0.3, 3.3, default=0.7),
    Parameter("damping", 0.1, 4.0, default=1.0),
    Parameter("momentum", -0.5, 1.5, default=0.0, further=True),
    Parameter("dual_weight", 0.0, 1.5, default=0.8, further=True),
    Parameter("leakage", 0.05, 30.0, default=2.3, further=True),
    Parameter("persistence", 0.02, 2.0, default=0.2, further=True),
)


@dataclass(frozen=True)
class SteadyState(GecState):
    """spectrum: of Bᴴ B. unresolved: the linear stage's last divergences. told: the denoiser's last variances, or 0."""

    spectrum: Quadrature
    unresolved: Tensor
    told: Tensor


class Steady(Scheme[SteadyState]):
    """The theory takes a subband's error to be spread evenly over its frequencies. With line masks it is not.

    **Stability.** The linear stage's message is its estimate plus the Onsager correction d / (1 − d) (c − r), which
    multiplies an error at a measured frequency by −d / (1 − d): about −8 in a fine subband. Only that correction is
    damped here, and each subband takes the share `damping` × (1 − d) of its new one, which bounds that gain by
    `damping`. Its old one is what the denoiser last removed, times `dual_weight`.

    **Prediction.** The error that survives an iteration lies where nothing was measured, so the next linear stage
    removes far less of it than d says. Left to itself, the variance of the coarse subbands collapses. So two kinds of
    aliasing are added: `leakage` times the linear stage's mean error, which the mask spreads over all subbands, and
    `persistence` times the last variance. `eta` and `colour` multiply the resulting deviations.

    `mu` multiplies the variance of the measurements' noise. The message to the linear stage gains
    `momentum` times the image's last change.
    """

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        subbands = self.solver.wavelet.subbands
        return (*PARAMETERS, Parameter("colour", 0.25, 4.0, default=1.0, size=subbands, further=True))

    @property
    def observed_values(self) -> tuple[tuple[str, int], ...]:
        return (("unresolved", self.solver.wavelet.subbands),)

    def start(self, problem: Problem, common: GecState) -> SteadyState:
        basis = self.solver.basis(common)
        probe = first_probe(problem, common.support)
        spectrum = Quadrature.of(partial(gram, problem, basis), probe, basis, common.support, self.solver.cg_steps)
        ones = torch.ones_like(common.slope)
        return SteadyState(**vars(common), spectrum=spectrum, unresolved=ones, told=0 * ones)

    def to_linear(self, state: SteadyState, parameters: Parameters) -> Message:
        # The first change is from the first estimate, which is no part of the iteration.
        momentum = parameters.momentum * (state.count > 1)
        ahead = state.to_linear.mean + momentum * self.solver.basis(state).analyse(state.change)
        return Message(ahead, state.to_linear.variance / parameters.mu)

    def linear_divergence(self, problem: Problem, state: SteadyState, weights: Tensor) -> Tensor:
        """By quadrature, which takes the subbands to be decoupled, and costs an iteration nothing."""
        return state.spectrum.mean_diagonal(weights).abs().clamp(LEAST, MOST_LINEAR_DIVERGENCE)

    def to_denoiser(self, state: SteadyState, parameters: Parameters, linear: Stage) -> Message:
        basis = self.solver.basis(state)
        variance = linear.given.variance * parameters.mu
        new = replace(linear, given=replace(linear.given, variance=variance)).extrinsic(basis)

        old = linear.estimate + parameters.dual_weight * basis.analyse(state.removed) * state.support
        share = torch.where(state.count > 0, (parameters.damping * (1 - linear.divergence)).clamp_max(1), 1)
        mean = blend(old, new.mean, basis.spread(share))

        sizes = basis.total(state.support).clamp_min(1)
        mean_error = (sizes * linear.divergence * variance).sum(1, keepdim=True) / sizes.sum(1, keepdim=True)
        aliasing = parameters.leakage * mean_error + parameters.persistence * state.told
        return Message(mean, (new.variance + aliasing) * (parameters.eta * parameters.colour) ** 2)

    def usual_odds(self, snr: Tensor) -> Tensor:
        """Steeper than probes find them, since a network's error falls more slowly than the noise that it is told."""
        return 0.22 * snr**0.6

    def feed_back(
        self, problem: Problem, before: SteadyState, after: SteadyState, parameters: Parameters, stages: Stages
    ) -> SteadyState:
        basis = self.solver.basis(before)
        denoising = stages.denoising
        # The odds o become o / (1 + o / MOST_DENOISER_ODDS).
        found = denoising.divergence.abs().clamp(LEAST, 1)
        slope = found / (1 + found / MOST_DENOISER_ODDS)
        # In the wavelet's padding, and where the coils see nothing, the image is known to be zero. Nothing measured
        # holds an error there in check, so the correction would multiply it by −o at each iteration.
        given = replace(denoising.given, mean=basis.analyse((after.image + after.removed) * problem.support))
        new = Stage(given, basis.analyse(after.image), slope).extrinsic(basis)
        return replace(after, to_linear=new, slope=slope, unresolved=stages.linear.divergence, told=given.variance)
