"""The Haar transform as one matrix for each block of pixels, so that an accelerator runs it in a few calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from tfpnp.transforms.wavelets import HAAR

SIDE = 2**HAAR.levels


@dataclass(frozen=True)
class HaarBlocks:
    """Coefficients are (..., blocks of all planes, SIDE²), and values for each subband (..., 1, subbands).

    Attributes:
        basis: (pixels, coefficients) of a block.
        members: (coefficients, subbands), 1 where a coefficient is in a subband.
    """

    basis: Tensor
    members: Tensor

    @staticmethod
    @cache
    def on(device: torch.device) -> "HaarBlocks":
        subbands = [band.flatten(1) for band in HAAR.analyse(torch.eye(SIDE**2).view(-1, SIDE, SIDE))]
        members = torch.block_diag(*(torch.ones(band.shape[1], 1) for band in subbands))
        return HaarBlocks(torch.cat(subbands, 1).to(device), members.to(device))

    def analyse(self, images: Tensor) -> Tensor:
        """Of complex (..., planes, height, width) images."""
        parts = torch.view_as_real(images).movedim(-1, 0)
        padded = F.pad(parts, (0, -images.shape[-1] % SIDE, 0, -images.shape[-2] % SIDE))
        blocks = padded.unfold(-2, SIDE, SIDE).unfold(-2, SIDE, SIDE).reshape(*parts.shape[:-3], -1, SIDE**2)
        return torch.complex(*(blocks @ self.basis))

    def total(self, values: Tensor) -> Tensor:
        return values.sum(-2, keepdim=True) @ self.members

    def spread(self, values: Tensor) -> Tensor:
        """Each subband's value at its coefficients, broadcastable over the blocks."""
        return values @ self.members.T

    def over_pixels(self, powers: Tensor, shape: Sequence[int]) -> Tensor:
        """Images of this shape, in which each coefficient's power is shared by the pixels that it covers."""
        count, planes, height, width = shape
        blocks = (powers @ self.basis.square().T).view(count, planes, -(-height // SIDE), -1, SIDE, SIDE)
        return blocks.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]
