"""What the operators of MRI share: each coil sees the image through its map, and samples its spectrum."""

from abc import abstractmethod

from torch import Tensor

from tfpnp.physics.operators import LinearMap, Operator, derived


class CoilOperator(Operator):
    """A x = sample(expand(x)).

    Attributes:
        maps: (batch, sets, coils, height, width) with a norm of at most 1 at each pixel, or None for one uniform coil.
        real: The image is real, so the adjoint keeps the real part. Images stay complex tensors.
        gain: `grid` after `sample` is this times a projection, or nearly so.
    """

    maps: Tensor | None
    real: bool
    gain: Tensor | float

    normalised = True

    @property
    @abstractmethod
    def weights(self) -> Tensor:
        """Each sample's weight in the data term, broadcastable to the measurements: 0 where nothing was measured."""

    @abstractmethod
    def sample(self, coil_images: Tensor) -> Tensor:
        """The measurements of (batch, coils, height, width) images."""

    @abstractmethod
    def grid(self, measurements: Tensor) -> Tensor:
        """The adjoint of `sample`: each coil's zero-filled image."""

    @abstractmethod
    def _convolve(self, image: Tensor) -> Tensor:
        """Aᴴ A x, with no need of a gradient."""

    def forward(self, image: Tensor) -> Tensor:
        return self.sample(self.expand(image))

    def adjoint(self, measurements: Tensor) -> Tensor:
        return self.combine(self.grid(measurements))

    def normal(self, image: Tensor) -> Tensor:
        return LinearMap.apply(image, self._convolve, self._convolve)

    def first_estimate(self, measurements: Tensor, backprojection: Tensor) -> Tensor:
        return backprojection

    def support(self, image: Tensor) -> Tensor:
        return super().support(image) if self.maps is None else (self.maps != 0).any(2)

    def expand(self, image: Tensor) -> Tensor:
        """The image that each coil sees."""
        return image if self.maps is None else _total(self.maps * image[:, :, None], 1)

    def combine(self, coil_images: Tensor) -> Tensor:
        """The adjoint of `expand`."""
        if self.maps is not None:
            coil_images = _total(self._conjugate_maps * coil_images[:, None], 2)
        return self._restrict(coil_images)

    def _restrict(self, image: Tensor) -> Tensor:
        return image.real.to(image.dtype) if self.real else image

    @derived
    def _conjugate_maps(self) -> Tensor:
        assert self.maps is not None
        return self.maps.conj().resolve_conj()


def _total(values: Tensor, axis: int) -> Tensor:
    return values.squeeze(axis) if values.shape[axis] == 1 else values.sum(axis)
