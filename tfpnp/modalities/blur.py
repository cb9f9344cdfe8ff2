"""The modalities of blur, with and without decimation."""

from numpy.random import Generator
from torch import Tensor

from tfpnp.data.conditions import Conditions, LogUniform, Uniform
from tfpnp.data.examples import Recipe
from tfpnp.data.modality import Modality
from tfpnp.errors import require
from tfpnp.physics.blur import Blur, gaussian_kernel, motion_kernel


class Deblur(Modality):
    """Circular blur by a Gaussian or by camera shake. `width` is the kernel's deviation along an axis, in pixels."""

    name = "deblur"
    conditions = {"kernel": ["gaussian", "motion"], "width": LogUniform(0.8, 3.0)}

    def operator(self, shape: tuple[int, int], conditions: Conditions, rng: Generator) -> Blur:
        kernel, width = conditions["kernel"], conditions["width"]
        require(kernel in ("gaussian", "motion"), f"unknown kernel {kernel!r}; choose from: gaussian, motion")
        return Blur.of(gaussian_kernel(width) if kernel == "gaussian" else motion_kernel(width, rng), shape)


class SuperResolve(Modality):
    """A Gaussian blur of `width` coarse pixels, after which every `factor`-th row and column is kept."""

    name = "super_resolve"
    conditions = {"factor": [2, 3, 4], "width": Uniform(0.3, 0.6)}

    def operator(self, shape: tuple[int, int], conditions: Conditions, rng: Generator) -> Blur:
        return Blur.of(gaussian_kernel(conditions["width"] * conditions["factor"]), shape, conditions["factor"])

    def recipe(self, image: Tensor, conditions: Conditions, rng: Generator) -> Recipe:
        """The image is first cut to whole coarse pixels."""
        factor = conditions["factor"]
        require(isinstance(factor, int) and factor >= 1, f"factor must be a whole number from 1, but is {factor}")
        height, width = (side - side % factor for side in image.shape)
        return super().recipe(image[:height, :width], conditions, rng)
