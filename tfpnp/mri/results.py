"""What a reconstruction returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from tfpnp.arrays import Array
from tfpnp.mri.calibration.own_maps import OwnMaps


@dataclass(frozen=True)
class Result:
    """A reconstruction. For several slices, the images gain a first axis, `parameters` and `maps` are lists, and the
    rest are arrays.

    Attributes:
        image: In the input's units; complex, unless it was said to be real.
        parameters: By name, what was chosen at each iteration: (iterations,) or (iterations, size).
        noise_std: As given or estimated.
        map_sets: 2 for a folded field of view.
        diverged: The solver blew up, and the image is the zero-filled one.
        predicted_psnr: In dB, of the magnitude inside the object, with its maximum as peak.
        error_map: With `uncertainty`, the root mean square error to expect of each pixel's magnitude.
        trajectory_summary: What was understood of a trajectory: its kind, its units and the image's size.
        gradient_delays: With a trajectory, those that were corrected, in samples: along the height, along the width,
            and their cross term.
    """

    image: Array
    iterations: int | np.ndarray
    denoiser_calls: int | np.ndarray
    parameters: dict[str, np.ndarray] | list[dict[str, np.ndarray]]
    noise_std: float | np.ndarray
    map_sets: int | np.ndarray
    diverged: bool | np.ndarray
    predicted_psnr: float | np.ndarray
    error_map: Array | None
    trajectory_summary: str | None = None
    gradient_delays: tuple[float, ...] | np.ndarray | None = None
    _own_maps: Sequence[OwnMaps | None] = field(default=(), repr=False, compare=False)

    @cached_property
    def maps(self) -> Array | list[Array] | None:
        """Complex (sets, coils, H, W) in the scan's own coils, of norm 1 or 0 at each pixel; None for one coil.

        With one set, maps times image are the coils' images. They are computed when first read.
        """
        computed = [own.compute() for own in self._own_maps if own]
        if not computed:
            return None
        image = self.image
        maps: list[Array] = [one.to(image.device) if isinstance(image, Tensor) else one.numpy() for one in computed]
        return maps if image.ndim == 3 else maps[0]


@dataclass(frozen=True)
class SliceResult:
    """One slice of a `Result`, with tensors on the CPU. sampled: the share of k-space that was measured."""

    image: Tensor
    iterations: int
    denoiser_calls: int
    parameters: dict[str, np.ndarray]
    noise_std: float
    map_sets: int
    diverged: bool
    own_maps: OwnMaps | None
    predicted_psnr: float
    misfit: str | None
    error_map: Tensor | None
    sampled: float
    gradient_delays: tuple[float, ...] | None

    @property
    def maps(self) -> Tensor | None:
        """As `Result.maps`, computed at each reading."""
        return self.own_maps.compute() if self.own_maps else None


def gather(results: list[SliceResult], image: Array, error_map: Array | None, trajectory: str | None) -> Result:
    def collect(name: str, container: Callable[[list[Any]], Any] = np.array) -> Any:
        values = [getattr(result, name) for result in results]
        return container(values) if image.ndim == 3 else values[0]

    return Result(
        image=image,
        iterations=collect("iterations"),
        denoiser_calls=collect("denoiser_calls"),
        parameters=collect("parameters", list),
        noise_std=collect("noise_std"),
        map_sets=collect("map_sets"),
        diverged=collect("diverged"),
        predicted_psnr=collect("predicted_psnr"),
        error_map=error_map,
        trajectory_summary=trajectory,
        gradient_delays=collect("gradient_delays") if trajectory else None,
        _own_maps=[result.own_maps for result in results],
    )
