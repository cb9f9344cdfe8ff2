"""The properties that RED and RED-PRO assume of a denoiser, measured near one image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.denoisers import Denoiser, Noise
from tfpnp.transforms.algebra import dot
from tfpnp.transforms.probes import random_signs

STEP = 0.01  # Of finite differences: a share of the image for homogeneity, and of the noise's deviation otherwise.


@dataclass(frozen=True)
class DenoiserDiagnosis:
    """With J the Jacobian of f at the image x, real and imaginary parts taken as separate coordinates.

    Attributes:
        homogeneity_error: ‖J x − f(x)‖² / ‖f(x)‖², which is 0 if f is locally homogeneous.
        asymmetry: ‖J − Jᵀ‖² / ‖J‖² in the Frobenius norm, from probes: 0 if symmetric, about 2 if arbitrary.
        spectral_radius: Of J, by power iteration. RED's regulariser is convex if it is at most 1.
        demicontractivity: The least d ≥ 0 with ‖f(x) − z‖² ≤ ‖x − z‖² + d ‖f(x) − x‖² for x along an averaged
            iteration of f, and z where that ends. RED-PRO needs d < 1. It is a lower bound for all images.
    """

    homogeneity_error: float
    asymmetry: float
    spectral_radius: float
    demicontractivity: float


@torch.no_grad()
def diagnose_denoiser(denoiser: Denoiser, image: Tensor, noise_std: float, *, steps: int = 20) -> DenoiserDiagnosis:
    """Test RED's assumptions near an image, in float32 and by finite differences, so no gradient is needed.

    Args:
        denoiser: The map f.
        image: Complex (height, width).
        noise_std: What the denoiser is told.
        steps: Of each iterative estimate, and the number of probes.
    """
    x = torch.as_tensor(image).to(torch.complex64)[None, None]
    precise, noise = denoiser.precise(), Noise(x.real.new_full((1, 1, 1, 1), noise_std))

    def f(point: Tensor) -> Tensor:
        return precise(point, noise)

    def jacobian(direction: Tensor) -> Tensor:
        return (f(x + STEP * noise_std * direction) - denoised) / (STEP * noise_std)

    denoised = f(x)
    slope = (f((1 + STEP) * x) - f((1 - STEP) * x)) / (2 * STEP)
    probes = random_signs(x.shape[1:], torch.arange(steps, device=x.device))
    responses = torch.cat([jacobian(probe[None]) for probe in probes])
    pairs = (probes.flatten(1).conj() @ responses.flatten(1).T).real.fill_diagonal_(0)

    vector, growth = probes[:1], 0.0
    for _ in range(steps):
        vector = jacobian(vector)
        growth = float(vector.norm()) / vector.numel() ** 0.5
        vector = vector / (growth or 1)

    points, outputs = [x], [denoised]
    for _ in range(steps):
        points.append((points[-1] + outputs[-1]) / 2)
        outputs.append(f(points[-1]))
    early = list(zip(points, outputs, strict=True))[: max(1, steps // 4)]
    excess = [(_energy(y - points[-1]) - _energy(p - points[-1])) / (_energy(y - p) or 1) for p, y in early]
    return DenoiserDiagnosis(
        homogeneity_error=_energy(slope - denoised) / (_energy(denoised) or 1),
        asymmetry=float((pairs - pairs.T).square().sum() / pairs.square().sum().clamp_min(1e-30)),
        spectral_radius=growth,
        demicontractivity=max(0.0, *excess),
    )


def _energy(values: Tensor) -> float:
    return float(dot(values, values))
