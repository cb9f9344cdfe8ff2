"""Monte-Carlo divergences (Ramani, Blu and Unser 2008)."""

from collections.abc import Callable
from enum import Enum

import torch
from torch import Tensor

from tfpnp.denoisers import Denoiser, Noise
from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import denoise_within
from tfpnp.transforms.probes import random_signs
from tfpnp.transforms.subbands import Subbands


class Probing(Enum):
    """joint: one probe fills every subband; terms between subbands have zero mean. separate: one for each subband."""

    joint = "joint"
    separate = "separate"


def divergences(
    response: Callable[[Tensor], Tensor], basis: Subbands, support: Tensor, probe: Tensor, probing: Probing
) -> Tensor:
    """(batch, subbands, 1, 1): the mean of the Jacobian's diagonal over each subband's support.

    response: the Jacobian applied to coefficients. probe: coefficients of modulus 1.
    """
    probe = probe * support
    if probing is Probing.joint:
        return basis.mean((probe.conj() * response(probe)).real, support)
    selectors = torch.eye(basis.wavelet.subbands, device=probe.device)[:, None, :, None, None]
    parts = (probe * basis.spread(selector) for selector in selectors)
    return basis.mean(sum((part.conj() * response(part)).real for part in parts), support)  # type: ignore[arg-type]


@torch.no_grad()
def denoiser_divergences(
    denoiser: Denoiser,
    problem: Problem,
    noisy: Tensor,
    denoised: Tensor,
    noise: Noise,
    *,
    support: Tensor,
    count: Tensor,
    probing: Probing = Probing.joint,
    flip: Tensor | None = None,
) -> Tensor:
    """By finite differences about `denoised`, the constrained output for the image `noisy`, in the noise's wavelet.

    They are constants to any gradient. `flip` is as in `Solver.denoise`.
    """
    basis = Subbands.of(noise.wavelet, noisy)
    step = basis.spread(denoiser.probe_step * noise.std + 1e-12)

    def response(probe: Tensor) -> Tensor:
        moved = denoise_within(problem, denoiser, noisy + basis.synthesise(step * probe), noise, flip)
        return basis.analyse(moved - denoised) / step

    probe = random_signs(support.shape[1:], count, real=problem.real)
    return divergences(response, basis, support, probe, probing)
