"""Cut a trained U-Net down to fewer channels and blocks, as the start of distil_denoiser.py.

A level's blocks all add to one set of features, and read it linearly. So that set can be replaced by its principal
components. Inside a block a ReLU is in the way: the strongest channels stay, and a least-squares fit
lets them stand in for the rest.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tfpnp.denoisers import Noise
from tfpnp.denoisers.networks import INPUTS, UNet

RIDGE = 1e-5


@torch.no_grad()
def pruned(large: UNet, widths: Sequence[int], blocks: list[int], images: Tensor, noise: Noise) -> UNet:
    """It keeps the first blocks on the way down and the last on the way up. `images` are typical inputs."""
    small, moments = UNet(widths, blocks), second_moments(large, images, noise)
    bases = []
    for level, width in enumerate(widths):
        total = sum(moments[block.a] for stage in stages(large, level) for block in stage)
        bases.append(torch.linalg.eigh(total).eigenvectors[:, -width:].T)

    copy(large.head, small.head, bases[0], torch.eye(INPUTS))
    copy(large.tail, small.tail, torch.eye(8), bases[0])
    for level in range(len(widths) - 1):
        copy(large.down[level], small.down[level], bases[level + 1], bases[level])
        copy(large.up[level], small.up[level], bases[level + 1], bases[level])
    for level, basis in enumerate(bases):
        for order, old, new in zip((1, -1), stages(large, level), stages(small, level), strict=False):
            for source, target in zip(old[::order], new[::order], strict=False):
                copy_block(source, target, basis, moments[source.b])
    return small


def stages(network: UNet, level: int) -> list[nn.Sequential]:
    return [network.enc[level], network.dec[level]] if level < len(network.enc) else [network.mid]


def second_moments(network: UNet, images: Tensor, noise: Noise) -> dict[nn.Module, Tensor]:
    """Of the channels that enter each convolution, with each image in units of its noise."""
    moments, unit = {}, noise.white()

    def gather(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        features = (inputs[0] / unit).transpose(0, 1).flatten(1)
        moments[layer] = features @ features.T / features.shape[1]

    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_pre_hook(gather)
    network(images, noise)
    return moments


def copy_block(source: nn.Module, target: nn.Module, basis: Tensor, hidden: Tensor) -> None:
    """`hidden` is the second moment of the channels behind the ReLU."""
    strength = hidden.diag() * source.b.weight.square().sum((0, 2, 3))
    kept = strength.argsort()[-len(basis) :]
    ridge = RIDGE * hidden.trace() * torch.eye(len(kept))
    stand_ins = torch.linalg.solve(hidden[kept][:, kept] + ridge, hidden[kept])
    copy(source.a, target.a, torch.eye(len(hidden))[kept], basis)
    copy(source.b, target.b, basis, stand_ins)


def copy(source: nn.Module, target: nn.Module, first: Tensor, second: Tensor) -> None:
    """The source's kernel, with these matrices applied to its two channel axes."""
    target.weight.copy_(torch.einsum("ao,bi,oihw->abhw", first, second, source.weight))
