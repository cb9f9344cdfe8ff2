"""Slices of k-space, with whatever is known about them."""

from dataclasses import dataclass, replace

from torch import Tensor

from tfpnp.mri.framing import Framing
from tfpnp.transforms.fourier import fft, ifft

# Samples of k-space along the height and the width; in an image, cycles of linear phase across the field of view.
Offset = tuple[int, ...]


@dataclass(frozen=True)
class Measured:
    """Slices with values of order 1, centred on their echo.

    kspace, reference: (batch, coils, height, width), zero where not sampled. mask: boolean (height, width).
    maps: (batch, sets, coils, height, width). covariance: (batch, coils, coils), E[n nᴴ] of the noise.
    echo: how far from the middle of its array the echo was.
    image_ramp: how much of the linear phase that centring took away is the image's own, and goes back to it.

    Only `kspace` and `maps` are on the device. The rest is looked at on the host, and stays there.
    """

    kspace: Tensor
    mask: Tensor
    framing: Framing
    maps: Tensor | None = None
    covariance: Tensor | None = None
    reference: Tensor | None = None
    echo: Offset = (0, 0)
    image_ramp: Offset = (0, 0)

    def with_coils(self, kept: Tensor) -> "Measured":
        """Only the coils at these positions."""
        return replace(
            self,
            kspace=self.kspace[:, kept],
            maps=None if self.maps is None else self.maps[:, :, kept],
            covariance=None if self.covariance is None else self.covariance[:, kept][:, :, kept],
            reference=None if self.reference is None else self.reference[:, kept],
        )

    def without_oversampling(self) -> "Measured":
        """Crop the readout's field of view, which is possible when every readout is whole."""
        framing = self.framing
        if framing.kept[0] == framing.encoded[0] or not (self.mask == self.mask[:1]).all():
            return self

        def crop(kspace: Tensor) -> Tensor:
            return fft(framing.crop_rows(ifft(kspace, (-2,))), (-2,))

        return replace(
            self,
            kspace=crop(self.kspace),
            mask=self.mask[: framing.kept[0]],
            framing=framing.without_oversampling(),
            maps=None if self.maps is None else framing.crop_rows(self.maps),
            reference=None if self.reference is None else crop(self.reference),
        )
