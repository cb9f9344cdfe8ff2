"""Parallel-beam tomography."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor
from torch.fft import fftfreq, irfft2, rfft2, rfftfreq

from tfpnp import batches
from tfpnp.errors import require
from tfpnp.physics.operators import LinearMap, Operator
from tfpnp.physics.sinograms import angular_weights, in_degrees, ramp_filter
from tfpnp.transforms.algebra import conjugate_gradients
from tfpnp.transforms.probes import random_uniform
from tfpnp.transforms.radon import TAPS, Shears

NORM_ITERATIONS = 4


class ParallelBeam(Operator):
    """Line integrals, in pixels, from images (batch, planes, height, width) to sinograms (batch, planes, bins, views).

    As in scikit-image and DeepInverse, angles are in degrees and each column of a sinogram is one view. A point that
    lies x pixels right of the origin and y above it falls on the bin axis + x cos θ + y sin θ. Bins are one pixel wide.

    Args:
        shape: The image's (height, width), or its side.
        angles: Any angles in any order, or a number of views to spread evenly over half a turn.
        bins: Of the detector; by default the image's diagonal, rounded up.
        axis: The bin, counted from 0, on which the axis of rotation falls; by default the middle, (bins − 1) / 2.
        origin: The (row, column) through which that axis passes. By default it is (height // 2, width // 2), less half
            a pixel if `bins` is even, so that pixels line up with bins at 0°.
        unit: `degrees` or `radians`. Without it angles are degrees, and are refused if they span no more than 2π.
    """

    per_sample = ()
    modality = "ct"

    def __init__(
        self,
        shape: int | tuple[int, int],
        angles: int | ArrayLike,
        *,
        bins: int | None = None,
        axis: float | None = None,
        origin: tuple[float, float] | None = None,
        unit: str | None = None,
    ) -> None:
        self.shape = _two_sides(shape)
        self.angles = in_degrees(angles, unit)
        self.bins = math.ceil(math.hypot(*self.shape)) if bins is None else bins
        require(_is_count(self.bins), f"bins must be a whole number from 1, but is {bins}")
        self.axis = (self.bins - 1) / 2 if axis is None else float(axis)
        on_detector = -0.5 <= self.axis <= self.bins - 0.5
        require(on_detector, f"axis must be a bin of the detector, from 0 to {self.bins - 1}, but is {axis}")
        usual = [side // 2 - (0 if self.bins % 2 else 0.5) for side in self.shape]
        self.origin = tuple(map(float, usual if origin is None else origin))
        inside = len(self.origin) == 2 and all(-1 < at < side for at, side in zip(self.origin, self.shape, strict=True))
        require(inside, f"origin must be a (row, column) within the image, but is {origin}")

        # Views are computed on a detector that is wide enough for every pixel, and then cut to the real one.
        corner = [max(at, side - 1 - at) for at, side in zip(self.origin, self.shape, strict=True)]
        reach = math.hypot(*corner) + TAPS / 2 + 1
        self._margins = (max(0, math.ceil(reach - self.axis)), max(0, math.ceil(self.axis + reach + 1 - self.bins)))
        self._copies: dict[torch.device, list[_Group]] = {}

    def forward(self, image: Tensor) -> Tensor:
        image = torch.as_tensor(image)
        fits = image.ndim == 4 and image.shape[2:] == self.shape
        require(fits, f"images must be (batch, 1, {self.shape[0]}, {self.shape[1]}), but are {tuple(image.shape)}")
        return self._project(image).narrow(3, self._margins[0], self.bins).mT.contiguous()

    def adjoint(self, measurements: Tensor) -> Tensor:
        return self._backproject(self._widened(measurements))

    def filtered_backprojection(self, sinogram: Tensor, cutoff: float | None = None) -> Tensor:
        """The classical inverse, with the ramp filter. Each view counts for the range of angles that is nearest to it.

        Args:
            sinogram: (batch, planes, bins, views).
            cutoff: Adds a Hann window that falls to zero at this share of the Nyquist frequency.
        """
        filtered = _on_real(lambda part: ramp_filter(part, cutoff), self._widened(sinogram))
        return self._backproject(filtered * angular_weights(self.angles).to(filtered)[:, None])

    def first_estimate(self, measurements: Tensor, backprojection: Tensor) -> Tensor:
        return self.filtered_backprojection(measurements)

    def norm(self, image: Tensor) -> Tensor:
        """A constant is nearly the leading singular vector, so a few power iterations are enough."""
        vector = torch.ones(1, 1, *self.shape, device=image.device)
        for _ in range(NORM_ITERATIONS):
            vector = self.normal(vector / vector.norm())
        return vector.norm().sqrt().expand(len(image), 1, 1, 1)

    def solve(self, backprojection: Tensor, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """Conjugate gradients, preconditioned by a filter that follows the eigenvalues of Aᵀ A.

        They fall as views / (π × frequency) for as long as the views overlap in the Fourier plane, and then stay at
        about half the length of a ray. Half of the `steps` then get further than all of them would without it.
        """
        height, width = self.shape
        side = math.sqrt(height * width)
        radius = torch.hypot(fftfreq(height, device=mu.device)[:, None], rfftfreq(width, device=mu.device))
        eigenvalues = (len(self.angles) / (math.pi * radius.clamp_min(0.4 / side))).clamp_min(side / 2)
        root = (eigenvalues + mu.detach()).rsqrt()

        def balance(image: Tensor) -> Tensor:
            return _on_real(lambda part: irfft2(root * rfft2(part), self.shape), image)

        def balanced(image: Tensor) -> Tensor:
            image = balance(image)
            return balance(self.normal(image) + mu * image)

        residual = backprojection - self.normal(start) + mu * (centre - start)
        return start + balance(conjugate_gradients(balanced, balance(residual), math.ceil(steps / 2)))

    def spare(self, image: Tensor, share: float, seeds: Tensor) -> Tensor:
        """Whole views: at least one, unless there is no other."""
        views = len(self.angles)
        if views == 1:
            return super().spare(image, share, seeds)
        ranks = random_uniform([views], seeds).argsort(1)
        return (ranks < max(1, round(share * views))).view(-1, 1, 1, views)

    def _widened(self, sinogram: Tensor) -> Tensor:
        """(batch, planes, views, bins and margins)."""
        expected, given = (self.bins, len(self.angles)), tuple(sinogram.shape)
        if given[-2:] == expected:
            advice = "add the missing axes, as with sinogram[None, None]"
        elif given[-1:] == expected[1:]:
            advice = "give the width of your detector as bins="
        else:
            advice = "it needs one column for each angle, so transpose it if its rows are the views"
        message = f"the sinogram must be (batch, 1, {expected[0]} bins, {expected[1]} views), but is {given}; {advice}"
        require(len(given) == 4 and given[2:] == expected, message)
        return F.pad(torch.as_tensor(sinogram).mT, self._margins)

    def _project(self, image: Tensor) -> Tensor:
        return _on_real(lambda part: LinearMap.apply(part, self._sum_rays, self._spread_rays), image)

    def _backproject(self, views: Tensor) -> Tensor:
        return _on_real(lambda part: LinearMap.apply(part, self._spread_rays, self._sum_rays), views)

    def _sum_rays(self, image: Tensor) -> Tensor:
        images = image.flatten(0, 1).float()
        views = images.new_empty(len(images), len(self.angles), self.bins + sum(self._margins))
        for group in self._groups_on(image.device):
            views.index_copy_(1, group.views, group.shears.project(images.mT if group.transposed else images))
        return views.unflatten(0, image.shape[:2]).to(image.dtype)

    def _spread_rays(self, views: Tensor) -> Tensor:
        image = views.new_zeros(*views.shape[:2], *self.shape)
        for group in self._groups_on(views.device):
            part = group.shears.backproject(views.flatten(0, 1).index_select(1, group.views).float())
            image += (part.mT if group.transposed else part).view_as(image)
        return image

    def _groups_on(self, device: torch.device) -> list["_Group"]:
        if device not in self._copies:
            self._copies[device] = [batches.to_device(group, device) for group in self._groups()]
        return self._copies[device]

    def _groups(self) -> Iterator["_Group"]:
        down = -self.angles.deg2rad().sin()
        across = self.angles.deg2rad().cos()
        corner = self._margins[0] + self.axis - self.origin[0] * down - self.origin[1] * across
        bins = self.bins + sum(self._margins)
        steep = (across.abs() >= down.abs()).nonzero()[:, 0]
        flat = (across.abs() < down.abs()).nonzero()[:, 0]
        if len(steep):
            shears = Shears.of(self.shape, bins, corner[steep], down[steep], across[steep])
            yield _Group(steep, shears, transposed=False)
        if len(flat):
            shears = Shears.of(self.shape[::-1], bins, corner[flat], across[flat], down[flat])
            yield _Group(flat, shears, transposed=True)


@dataclass(frozen=True)
class _Group:
    """The views whose rays lie nearer to the image's columns, or with `transposed` to its rows."""

    views: Tensor
    shears: Shears
    transposed: bool


def _two_sides(shape: int | tuple[int, int]) -> tuple[int, int]:
    sides = list(shape) if isinstance(shape, Iterable) else [shape, shape]
    sound = len(sides) == 2 and all(map(_is_count, sides))
    require(sound, f"shape must be the image's (height, width), or its side, but is {shape}")
    return int(sides[0]), int(sides[1])


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _on_real(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    if values.is_complex():
        return torch.complex(function(values.real), function(values.imag))
    return function(values.to(torch.promote_types(values.dtype, torch.float32)))
