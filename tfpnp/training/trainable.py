"""A network whose weights are being trained, on noisy crops or through a solver."""

import copy

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from tfpnp.denoisers.base import Noise
from tfpnp.denoisers.learned import LearnedDenoiser
from tfpnp.denoisers.networks import Network
from tfpnp.hardware import convolution_dtype
from tfpnp.training.muon import Muon
from tfpnp.training.optimisation import joint_step


class TrainableDenoiser(LearnedDenoiser):
    """Float32 weights, with Muon on the inner layers and Adam on the first and last. `weights` follows them."""

    def __init__(self, network: Network, device: torch.device, learning_rate: float, weight_decay: float = 0) -> None:
        network = copy.deepcopy(network)  # It may share its weights with a shipped denoiser.
        self.module = network.to(device, torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
        super().__init__(network.architecture, network.state_dict())
        outer = [network.head.weight, network.tail.weight]
        self._inner = [weight for weight in network.parameters() if all(weight is not w for w in outer)]
        # Muon takes matrices, so it is given views of the kernels' own memory.
        self._matrices = [_matrix(weight.detach()) for weight in self._inner]
        self._adam = Adam(outer, learning_rate / 2.5, betas=(0.9, 0.99))
        self._muon = Muon(self._matrices, learning_rate, weight_decay)

    def __call__(self, image: Tensor, noise: Noise, draw: Tensor | None = None) -> Tensor:
        with torch.autocast(image.device.type, torch.bfloat16, convolution_dtype(image.device) == torch.bfloat16):
            return self.module(image, noise, draw)

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        """What a checkpoint holds."""
        return {"network": self.module, "adam": self._adam, "muon": self._muon}

    def descend(self, rate: float) -> dict[str, Tensor]:
        """Step against the gradients that have gathered, at `rate` times the learning rate, and clear them."""
        for matrix, weight in zip(self._matrices, self._inner, strict=True):
            assert weight.grad is not None
            matrix.grad = _matrix(weight.grad)
        norms = {"outer": joint_step(self._adam, rate), "inner": joint_step(self._muon, rate)}
        self.module.zero_grad()
        return {f"gradient_norms/{name}": norm for name, norm in norms.items()}

    @property
    def identity(self) -> str:
        return LearnedDenoiser(self.architecture, self.weights).identity


def _matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).flatten(1)
