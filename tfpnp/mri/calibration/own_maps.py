"""The coil maps that users get."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tfpnp.mri.calibration.coils import mix
from tfpnp.mri.calibration.echo import ramp
from tfpnp.mri.calibration.espirit import resample
from tfpnp.mri.calibration.measured import Offset
from tfpnp.mri.framing import Framing
from tfpnp.transforms.algebra import root_sum_of_squares


@dataclass(frozen=True)
class OwnMaps:
    """What it takes to give one slice's maps in the scan's own coils. Nothing is computed until they are asked for.

    virtual: the solver's maps, (sets, virtual coils, height, width). to_own_coils: (coils, virtual coils).
    framing: what is left to do to the solver's grid.
    ramp, scan_framing: the linear phase that centring took away and the image does not get back, and its grid.
    """

    virtual: Tensor
    to_own_coils: Tensor
    framing: Framing
    ramp: Offset
    scan_framing: Framing

    def compute(self) -> Tensor:
        """(sets, coils, height, width), framed like the image: of norm 1 on their support, and 0 outside it."""
        framing = self.framing
        maps = framing.crop_rows(self.virtual).narrow(-1, framing.start[1], framing.kept[1])
        support = (maps != 0).any(1).float()
        if framing.kept != framing.shape:
            maps, support = resample(maps, framing.shape), resample(support, framing.shape)
        maps = mix(self.to_own_coils, maps)
        gain = torch.where(support > 0.5, 1 / root_sum_of_squares(maps), 0)
        return maps * gain[:, None] * ramp(self.ramp, self.scan_framing).to(maps.dtype)
