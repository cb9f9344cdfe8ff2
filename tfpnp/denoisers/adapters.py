"""Denoisers from other libraries."""

import numpy as np
import torch
from torch import Tensor, nn

from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.errors import InputError


class ModuleDenoiser(Denoiser):
    """Any torch module called as module(x, sigma): x is real (batch, channels, height, width), sigma is (batch,).

    Args:
        module: It is put in evaluation mode, and moved to the images' device.
        channels: 2 gives it the real and imaginary parts together; 1 gives it each on its own.
        offset: For a network trained on images in [0, 1], each part is mapped there as (x + 1) / 2, and back.
        differentiable: Whether gradients pass through it.
    """

    probe_step = 0.5

    def __init__(
        self, module: nn.Module, *, channels: int = 1, offset: bool = False, differentiable: bool = True
    ) -> None:
        self.module, self.channels, self.offset, self.differentiable = module.eval(), channels, offset, differentiable

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        gain, shift = (0.5, 0.5) if self.offset else (1.0, 0.0)
        parts = torch.stack([image.real, image.imag], 2)
        inputs = gain * parts.reshape(-1, self.channels, *image.shape[2:]) + shift
        sigma = gain * noise.white().flatten().repeat_interleave(len(inputs) // len(image))
        with torch.set_grad_enabled(self.differentiable and torch.is_grad_enabled()):
            outputs = self.module.to(image.device)(inputs, sigma)
        return torch.complex(*((outputs.float().reshape(parts.shape) - shift) / gain).unbind(2))


class Bm3d(ModuleDenoiser):
    """BM3D (Dabov et al. 2007) on the real and imaginary parts, from the `bm3d` extra. It has no gradient."""

    def __init__(self) -> None:
        super().__init__(_Bm3dModule(), differentiable=False)


class _Bm3dModule(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        try:
            import bm3d
        except ImportError as error:
            raise InputError('BM3D is an extra, for non-commercial use only: pip install ".[bm3d]"') from error
        self.denoise = bm3d.bm3d

    def forward(self, images: Tensor, sigma: Tensor) -> Tensor:
        pairs = zip(images[:, 0].detach().cpu().numpy(), sigma.tolist(), strict=True)
        results = [self.denoise(image, level) if image.any() else image for image, level in pairs]
        return torch.from_numpy(np.stack(results)[:, None]).to(images)
