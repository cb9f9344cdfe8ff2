"""From the encoded grid to the image that a scan's header asks for."""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from tfpnp.transforms.fourier import central, fft, ifft, resize_centre


@dataclass(frozen=True)
class Framing:
    """Of an image of shape `encoded`, keep `kept` pixels from `start`, and resample those to `shape`."""

    encoded: tuple[int, ...]
    start: tuple[int, ...]
    kept: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Framing":
        return cls(shape, (0,) * len(shape), shape, shape)

    @classmethod
    def middle(cls, encoded: tuple[int, ...], shape: tuple[int, ...]) -> "Framing":
        return cls(encoded, tuple(central(n, k).start for n, k in zip(encoded, shape, strict=True)), shape, shape)

    def without_oversampling(self) -> "Framing":
        """What is left to do once the rows have been cropped."""
        return replace(self, encoded=(self.kept[0], self.encoded[1]), start=(0, self.start[1]))

    def crop_rows(self, image: Tensor) -> Tensor:
        return image.narrow(-2, self.start[0], self.kept[0])

    def apply(self, image: Tensor) -> Tensor:
        """Resampling fills k-space with zeros or cuts it, and keeps the image's intensity."""
        image = self.crop_rows(image).narrow(-1, self.start[1], self.kept[1])
        if self.kept == self.shape:
            return image
        return ifft(resize_centre(fft(image), self.shape)) * math.sqrt(math.prod(self.shape) / math.prod(self.kept))
