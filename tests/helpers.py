from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from tfpnp import storage
from tfpnp.data.examples import Examples
from tfpnp.denoisers import Denoiser
from tfpnp.mri import masks
from tfpnp.mri.simulation import coil_maps, smooth_phase
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.physics.operators import Operator
from tfpnp.physics.problem import Problem
from tfpnp.physics.random import complex_noise
from tfpnp.transforms.fourier import blur

ROOT = Path(__file__).parents[1]


class SmoothingDenoiser(Denoiser):
    """Linear, symmetric and cheap: more of a blur the more noise it is told of."""

    def __call__(self, image, noise):
        share = noise.white() / (noise.white() + 0.1)
        return image + share * (blur(image, 1.0) - image)


@dataclass(frozen=True)
class DenseOperator(Operator):
    """Complex (batch, measurements, pixels) matrices for images of (batch, 1, 1, pixels), never rescaled."""

    matrix: torch.Tensor

    per_sample = ("matrix",)
    normalised = True

    def forward(self, image):
        return image @ self.matrix.mT[:, None]

    def adjoint(self, measurements):
        return (measurements.conj() @ self.matrix[:, None]).conj().resolve_conj()

    def first_estimate(self, measurements, backprojection):
        return backprojection


def phantom(shape, seed=0):
    """Random ellipses inside a larger one, with a peak of 1."""
    rng = np.random.default_rng(seed)
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    image = 0.5 * (np.hypot(rows / 0.85, columns / 0.75) < 1)
    for _ in range(6):
        (y, x), (a, b) = rng.uniform(-0.4, 0.4, 2), rng.uniform(0.1, 0.3, 2)
        image += rng.uniform(-0.15, 0.4) * (np.hypot((rows - y) / a, (columns - x) / b) < 1)
    return torch.from_numpy(np.abs(image) / image.max()).float()


def make_examples(count=2, shape=(23, 18), coils=3, noise=0.01, acceleration=2.5, gain=1.0, real=False, seed=0):
    rng = np.random.default_rng(seed)
    truth = torch.stack([phantom(shape, seed + i) for i in range(count)])
    phase = torch.ones(shape, dtype=torch.complex64) if real else smooth_phase(shape, rng)
    mask = torch.tensor(np.stack([masks.points(shape, acceleration, rng) for _ in range(count)])).float()[:, None]
    maps = torch.stack([coil_maps(shape, coils, rng) for _ in range(count)])[:, None] if coils > 1 else None
    operator = CartesianOperator(mask, maps, real)
    kspace = operator.forward((truth * phase)[:, None]) + noise * mask * complex_noise((count, coils, *shape), rng)
    problem = Problem.normalised(operator, gain * kspace, gain * noise, real=real)
    return Examples(
        problem,
        gain * truth / problem.scale[:, 0],
        gain / problem.scale.flatten(),
        exact=gain * (truth * phase)[:, None] / problem.scale,
    )


def refusal(call, command, *arguments):
    with pytest.raises(SystemExit) as stopped:
        call(command, *arguments)
    assert stopped.value.code.startswith("error: ")
    assert "\n" not in stopped.value.code
    return stopped.value.code


def state(folder):
    return storage.load(folder / "checkpoint.safetensors", "checkpoint")


def random_complex(*shape):
    return torch.randn(*shape, dtype=torch.complex64)


def matrix_of(function, shape):
    """The dense matrix of a complex-linear function of one sample."""
    basis = torch.eye(int(np.prod(shape)), dtype=torch.complex64)
    return torch.stack([function(vector.view(1, *shape)).flatten() for vector in basis], 1)


def relative_error(found, expected):
    found, expected = (torch.as_tensor(value).cpu() for value in (found, expected))
    assert found.shape == expected.shape
    return float((found - expected).abs().double().norm() / expected.abs().double().norm())
