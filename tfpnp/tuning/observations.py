"""What a policy sees: only what a real scan offers, never the true image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.solvers import Solver
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning import residuals
from tfpnp.tuning.features import describe_operator, log_energies
from tfpnp.tuning.progress import Progress
from tfpnp.tuning.rules import Observation, Rules

LIMIT = 10.0  # Observations lie within ±LIMIT.
IMAGE_SIDE = 64
_SCALARS = 6


def observation_shape(solver: Solver, rules: Rules) -> tuple[int, ...]:
    images = 1 + len(solver.observed)
    if rules.observation is Observation.images:
        return (2 * images + _SCALARS, IMAGE_SIDE, IMAGE_SIDE)
    length = images * HAAR.subbands + _SCALARS + sum(size for _, size in solver.observed_values)
    further = {
        Observation.features: 2 * HAAR.subbands,
        Observation.residuals: 2 * HAAR.subbands + residuals.SIZE,
        Observation.gradient: 2 * HAAR.subbands + residuals.GRADIENT_SIZE,
        Observation.spectrum: HAAR.subbands + residuals.SIZE,
    }
    return (length + further[rules.observation],)


def observe(solver: Solver, progress: Progress, rules: Rules) -> Tensor:
    """(batch, *shape), differentiable in the solver's state."""
    state = progress.state
    images = torch.stack([solver.image(state), *(getattr(state, name) for name in solver.observed)], 1)
    if rules.observation is Observation.images:
        planes = to_planes(torch.cat([images[:, :, 0].real, images[:, :, 0].imag], 1))
        scalars = _scalars(progress, rules)[..., None, None].expand(-1, -1, IMAGE_SIDE, IMAGE_SIDE)
        return torch.cat([planes, scalars], 1).clamp(-LIMIT, LIMIT)

    problem, spectrum = progress.problem, progress.spectrum
    values = [(getattr(state, name).flatten(1) + 1e-6).log10() for name, _ in solver.observed_values]
    if rules.observation is Observation.spectrum:
        mean, typical = spectrum.relative(problem)
        operator = typical.log10()
        values.append(residuals.describe_residual(problem, images[:, 0], mean, unit=spectrum.mean))
    else:
        operator = describe_operator(spectrum)
    if rules.observation is Observation.residuals:
        values.append(residuals.describe_residual(problem, images[:, 0], spectrum.subband_mean))
    if rules.observation is Observation.gradient:
        values.append(residuals.describe_gradient(problem, images[:, 0], spectrum.subband_mean))
    observation = torch.cat([log_energies(images).flatten(1), operator, _scalars(progress, rules), *values], 1)
    return observation.clamp(-LIMIT, LIMIT)


def _scalars(progress: Progress, rules: Rules) -> Tensor:
    """The noise level, how much of the finest detail is measured, whether the image is real, and the time."""
    problem, spectrum = progress.problem, progress.spectrum
    if rules.observation is Observation.spectrum:
        noise = spectrum.with_relative_noise(problem).working_noise
        finest = spectrum.relative(problem)[0][:, -3:].mean(1).log10()
    else:
        noise = problem.working_noise
        finest = spectrum.subband_mean[:, -3:].mean(1)
    done = progress.iterations.float()
    real = torch.full_like(done, problem.real)
    return torch.stack([noise.flatten().log10(), finest, real, done / rules.max_iterations, 0.5**done, 0.8**done], 1)


def to_planes(images: Tensor) -> Tensor:
    """Real (batch, channels, height, width) images at the size of an observation."""
    return F.adaptive_avg_pool2d(images, IMAGE_SIDE)
