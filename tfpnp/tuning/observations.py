"""What a policy sees: only what a real scan offers, never the true image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.solvers import Solver
from tfpnp.transforms.wavelets import HAAR
from tfpnp.tuning import residuals
from tfpnp.tuning.features import log_energies
from tfpnp.tuning.progress import Progress
from tfpnp.tuning.rules import Observation, Rules

LIMIT = 10.0  # Observations lie within ±LIMIT.
IMAGE_SIDE = 64
_SCALARS = 6


def observation_shape(solver: Solver, rules: Rules) -> tuple[int, ...]:
    images = 1 + len(solver.observed)
    if rules.observation is Observation.images:
        return (2 * images + _SCALARS, IMAGE_SIDE, IMAGE_SIDE)
    length = (images + 2) * HAAR.subbands + _SCALARS + sum(size for _, size in solver.observed_values)
    return (length + residuals.SIZE if rules.observation is Observation.residuals else length,)


def observe(solver: Solver, progress: Progress, rules: Rules) -> Tensor:
    """(batch, *shape), differentiable in the solver's state."""
    state, problem = progress.state, progress.problem
    images = torch.stack([solver.image(state), *(getattr(state, name) for name in solver.observed)], 1)
    done = progress.iterations.float()
    noise = problem.working_noise.flatten().log10()
    sampled = progress.encoding[:, HAAR.subbands - 3 : HAAR.subbands].mean(1)
    real = torch.full_like(done, problem.real)
    scalars = torch.stack([noise, sampled, real, done / rules.max_iterations, 0.5**done, 0.8**done], 1)
    if rules.observation is not Observation.images:
        values = [(getattr(state, name).flatten(1) + 1e-6).log10() for name, _ in solver.observed_values]
        if rules.observation is Observation.residuals:
            values.append(residuals.describe_residual(problem, images[:, 0], progress.encoding[:, : HAAR.subbands]))
        observation = torch.cat([log_energies(images).flatten(1), progress.encoding, scalars, *values], 1)
    else:
        planes = to_planes(torch.cat([images[:, :, 0].real, images[:, :, 0].imag], 1))
        observation = torch.cat([planes, scalars[..., None, None].expand(-1, -1, IMAGE_SIDE, IMAGE_SIDE)], 1)
    return observation.clamp(-LIMIT, LIMIT)


def to_planes(images: Tensor) -> Tensor:
    """Real (batch, channels, height, width) images at the size of an observation."""
    return F.adaptive_avg_pool2d(images, IMAGE_SIDE)
