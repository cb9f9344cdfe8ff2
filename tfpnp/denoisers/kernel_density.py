"""The MMSE denoiser of an empirical prior."""

import torch
from torch import Tensor

from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.errors import require
from tfpnp.transforms.algebra import power


class KernelDensity(Denoiser):
    """E[x | z] when x is one of the (count, height, width) `examples` and the noise is white.

    By Tweedie's formula, (f(z) − z) / σ² is the score of the examples' kernel density estimate, so RED with this
    denoiser is MAP estimation under that prior. The examples must be in the problem's normalised units.
    """

    def __init__(self, examples: Tensor) -> None:
        self.examples = torch.as_tensor(examples).to(torch.complex64)

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        examples, shape = self.examples.to(image.device), tuple(image.shape[2:])
        require(examples.shape[1:] == shape, f"the examples are {tuple(examples.shape[1:])}, but the image is {shape}")
        distances = power(image[:, :, None] - examples).sum((-2, -1))
        weights = torch.softmax(-distances / (2 * noise.white()[..., 0] ** 2 + 1e-20), 2)
        return torch.einsum("bst,thw->bshw", weights.to(examples.dtype), examples)
