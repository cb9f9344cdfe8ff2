"""The scheme of D-GEC's authors, which damps the message from the denoiser, with guards for line masks."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameter, Parameters
from tfpnp.solvers.divergence import divergences
from tfpnp.solvers.messages import LEAST, MOST, GecState, Message, Scheme, Stage, Stages, gram, linear_solve
from tfpnp.solvers.shared import blend
from tfpnp.transforms.algebra import dot
from tfpnp.transforms.probes import random_signs

EXCESS_KEPT = 0.55
SWING = 0.6
MOST_RISES = 4

PARAMETERS = (
    Parameter("mu", 0.05, 20.0, default=1.0),
    Parameter("eta", 0.3, 3.3, default=1.0),
    Parameter("damping", 0.02, 1.0, default=0.3),
)


@dataclass(frozen=True)
class GuardedState(GecState):
    """caution: what the damping is multiplied by. rises: how many times running the claimed variance has risen."""

    caution: Tensor
    rises: Tensor


class Guarded(Scheme[GuardedState]):
    """`damping` is the share of the denoiser's new divergences and message that is taken.

    The first errors are aliasing, not noise, and a network told their true size keeps them. So it is told 2.5 times
    that at first, and the excess nearly halves at each iteration.

    Line masks do not mix a subband's coefficients as the theory assumes, and some errors then flip and grow at each
    iteration. So a sample's damping halves for good whenever its image takes back over 0.6 of its last change.
    Others drift away slowly, so a sample stops once its claimed variance has risen four times running.
    """

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return PARAMETERS

    @property
    def observed_values(self) -> tuple[tuple[str, int], ...]:
        return (("caution", 1),)

    def start(self, problem: Problem, common: GecState) -> GuardedState:
        return GuardedState(**vars(common), caution=common.count + 1, rises=common.count)

    def to_linear(self, state: GuardedState, parameters: Parameters) -> Message:
        return replace(state.to_linear, variance=state.to_linear.variance / parameters.mu)

    def linear_divergence(self, problem: Problem, state: GuardedState, weights: Tensor) -> Tensor:
        """A new probe goes through the same truncated solve as the estimate."""
        basis = self.solver.basis(state)
        probe = random_signs(state.support.shape[1:], 2 * state.count, real=problem.real)
        size = basis.spread(weights).rsqrt()

        # Weighted by the deviations the Jacobian is a contraction, so no subband's probe drowns another's.
        def response(q: Tensor) -> Tensor:
            mapped = gram(problem, basis, size * q)
            return q - linear_solve(problem, basis, weights, mapped, self.solver.cg_steps) / size

        return divergences(response, basis, state.support, probe, self.solver.probing).abs().clamp(LEAST, MOST)

    def to_denoiser(self, state: GuardedState, parameters: Parameters, linear: Stage) -> Message:
        message = linear.extrinsic(self.solver.basis(state))
        excess = self.solver.first_excess if self.solver.denoiser.keeps_aliasing else 0.0
        inflation = 1 + excess * EXCESS_KEPT**state.count
        return replace(message, variance=message.variance * (inflation * parameters.eta) ** 2)

    def usual_odds(self, snr: Tensor) -> Tensor:
        """As probes of `unet` find them."""
        return 0.15 * snr**0.3

    def feed_back(
        self, problem: Problem, before: GuardedState, after: GuardedState, parameters: Parameters, stages: Stages
    ) -> GuardedState:
        denoising = stages.denoising
        takes_back = dot(after.change, before.change) < -SWING * dot(before.change, before.change)
        caution = torch.where(takes_back & (before.count > 1), before.caution / 2, before.caution)
        damping = torch.where(before.count > 0, caution * parameters.damping, 1)
        slope = blend(before.slope.sqrt(), denoising.divergence.abs().clamp(LEAST, MOST).sqrt(), damping) ** 2

        old = before.to_linear
        new = replace(denoising, divergence=slope).extrinsic(self.solver.basis(before))
        variance = blend(old.variance.sqrt(), new.variance.sqrt(), damping) ** 2
        rose = variance.sum(1, keepdim=True) > old.variance.sum(1, keepdim=True)
        message = Message(blend(old.mean, new.mean, damping) * before.support, variance)
        return replace(after, to_linear=message, slope=slope, caution=caution, rises=(before.rises + 1) * rose)

    def done(self, state: GuardedState) -> Tensor:
        return state.rises.flatten() >= MOST_RISES
