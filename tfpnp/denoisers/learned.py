"""A trained network as a denoiser, and its file."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tfpnp import storage
from tfpnp.denoisers.base import Denoiser, Noise
from tfpnp.denoisers.networks import Network, make_network
from tfpnp.digests import digest
from tfpnp.errors import reading
from tfpnp.hardware import convolution_dtype

FILE_NAME = "denoiser.safetensors"


class LearnedDenoiser(Denoiser):
    """Frozen weights, run on the image's device in the precision that is fast there, or in `dtype`."""

    probe_step = 0.5  # Small differences drown in bfloat16.
    keeps_aliasing = True
    expects_positive = True

    def __init__(
        self, architecture: Mapping[str, Any], weights: Mapping[str, Tensor], *, dtype: torch.dtype | None = None
    ) -> None:
        self.architecture, self.weights, self.dtype = dict(architecture), dict(weights), dtype
        self._networks: dict[torch.device, Network] = {}
        self.network()  # Fails now if the weights do not fit the architecture.

    @classmethod
    def load(cls, path: Path) -> "LearnedDenoiser":
        """Read a denoiser file, or the one in a run folder."""
        path = path / FILE_NAME if path.is_dir() else path
        description, weights = storage.load(path, "denoiser")
        with reading(path):
            return cls(description["architecture"], weights)

    def save(self, path: Path) -> None:
        storage.save(path, "denoiser", {"architecture": self.architecture}, self.weights)

    def network(self) -> Network:
        """A new module that shares these weights."""
        with torch.device("meta"):
            network = make_network(**self.architecture)
        network.load_state_dict(self.weights, assign=True)
        return network

    @cached_property
    def identity(self) -> str:
        return f"{self.architecture.get('kind', 'unet')}-{digest(self.weights)}"

    def precise(self) -> "LearnedDenoiser":
        return LearnedDenoiser(self.architecture, self.weights, dtype=torch.float32)

    def __call__(self, image: Tensor, noise: Noise) -> Tensor:
        if image.device not in self._networks:
            self._networks[image.device] = self._frozen_on(image.device)
        return self._networks[image.device](image, noise)

    @torch.inference_mode(False)  # The network is kept, and may later enter a gradient.
    def _frozen_on(self, device: torch.device) -> Network:
        dtype = self.dtype or convolution_dtype(device)
        if self.dtype is torch.float32 and device.type == "cuda":
            dtype = torch.float64  # cuDNN would round float32 to TF32, in the backward pass too.
        network = self.network().requires_grad_(False)
        return network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
