"""What a scan's header says, whatever the format. Axes are named x (readout), y and z, and 0 means not given."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tfpnp.errors import require
from tfpnp.mri.framing import Framing
from tfpnp.mri.io.scan import Details


@dataclass(frozen=True)
class Axis:
    encoded: int = 0  # The samples on the grid of k-space.
    encoded_view: float = 0  # Their field of view in mm, with any oversampling.
    pixels: int = 0  # Of the image.
    view: float = 0  # The image's field of view in mm.
    centre: int = 0  # The counter of the line through the centre of k-space.
    last: int = 0  # The highest counter.

    def frame(self, encoded: int) -> tuple[int, int]:
        """How many of the encoded pixels lie in the image's field of view, and how many they should become."""
        asked = self.pixels or encoded
        if not (self.pixels and self.view and self.encoded_view):
            return min(asked, encoded), min(asked, encoded)
        pixel = self.view / self.pixels
        shape = max(1, min(asked, round(self.encoded_view / pixel)))
        return max(1, min(encoded, round(encoded * shape * pixel / self.encoded_view))), shape

    def spacing(self, encoded: int, zoom: float = 1) -> float:
        """mm between pixels, once `encoded` samples have been interpolated by `zoom`."""
        if self.encoded_view:
            return self.encoded_view / encoded / zoom
        return self.view / self.pixels if self.pixels else 0


@dataclass(frozen=True)
class Encoding:
    axes: dict[str, Axis] = field(default_factory=lambda: dict.fromkeys("xyz", Axis()))
    trajectory: str = "cartesian"  # In ISMRMRD's words, in lower case.
    multiband_factor: int = 1
    calibration: str = ""  # ISMRMRD's calibration mode.

    def require_supported(self) -> None:
        require(
            self.trajectory != "epi", "it is an EPI scan, whose ramp sampling and ghost correction are not supported"
        )
        require(
            self.multiband_factor <= 1,
            f"it is a multiband scan of {self.multiband_factor} slices at once, which cannot be separated here",
        )

    def require_cartesian(self) -> None:
        self.require_supported()
        advice = "but it does not hold that trajectory; give it with --trajectory"
        require(self.trajectory == "cartesian", f"its trajectory is {self.trajectory}, {advice}")

    def framing(self, names: Sequence[str], encoded: tuple[int, ...]) -> Framing:
        kept, shape = zip(*(self.axes[name].frame(n) for name, n in zip(names, encoded, strict=True)), strict=True)
        return Framing(encoded, tuple(n // 2 - k // 2 for n, k in zip(encoded, kept, strict=True)), kept, shape)


@dataclass(frozen=True)
class Header:
    encodings: list[Encoding]
    noise_bandwidth: float = 1  # The receiver's equivalent noise bandwidth, over its sampling rate.
    details: Details = field(default_factory=Details)

    @property
    def from_siemens(self) -> bool:
        return "siemens" in self.details.protocol.get("Manufacturer", "").lower()
