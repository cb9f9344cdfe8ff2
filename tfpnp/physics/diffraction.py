"""Coded diffraction: the magnitudes of the Fourier transforms of a masked image."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.fft import fft2, ifft2

from tfpnp import batches
from tfpnp.arrays import Array, as_tensor
from tfpnp.errors import require
from tfpnp.physics.nonlinear import NonlinearModel
from tfpnp.physics.operators import Operator, derived
from tfpnp.physics.problem import LOWEST_NOISE, Domain, Problem, robust_peak
from tfpnp.transforms.algebra import power

TINY = 1e-12
BACKGROUND = 0.1  # Added to intensities, in units of the noise's variance, so that the likelihood is smooth at zero.
USUAL_CURVATURE = 0.7  # The data term's is a half on average, and seldom over 1.
RELAXATION = 0.9
PROJECTIONS = 5
FEWEST_SPARE = 0.05  # The share of the measurements that is taken to show noise, however few there are.
MISFIT = 2.0  # Times the noise level.
NEGLIGIBLE = 0.03  # A residual, as a share of the magnitudes.
UNRELATED = 0.5  # Magnitudes that have nothing to do with the masks leave more than this, but so does heavy noise.
CHANCE = 0.05  # Only the former correlate less than this with the magnitudes of a flat image.


@dataclass(frozen=True)
class Patterns(Operator):
    """The fields F(mask × x), for (batch, masks, height, width) masks whose squared moduli add up to at most 1."""

    masks: Tensor

    per_sample = ("masks",)
    normalised = True

    @derived
    def light(self) -> Tensor:
        """What each pixel gets in all, which is the diagonal of Aᴴ A."""
        return power(self.masks).sum(1, keepdim=True)

    @derived
    def conjugates(self) -> Tensor:
        return self.masks.conj().resolve_conj()

    def forward(self, image: Tensor) -> Tensor:
        return fft2(self.masks * image, norm="ortho")

    def adjoint(self, measurements: Tensor) -> Tensor:
        return (self.conjugates * ifft2(measurements, norm="ortho")).sum(1, keepdim=True)

    def normal(self, image: Tensor) -> Tensor:
        return self.light * image


@dataclass(frozen=True)
class Magnitudes(Problem):
    """The Poisson likelihood of the intensities y², scaled to be ½ ‖y − |A x|‖² near its minimum. Build one with `of`.

    Least squares on the magnitudes would darken the image, since the root of a noisy intensity is too small on average.

    Attributes:
        shot_noise: If not, the noise is added to the magnitudes, and the data term is those least squares.
    """

    operator: Patterns
    shot_noise: bool = True

    least_squares = False

    @classmethod
    def of(cls, masks: Tensor, magnitudes: Tensor, noise_std: Tensor | None, domain: Domain) -> "Magnitudes":
        """From (batch, masks, height, width) masks and magnitudes, and a (batch, 1, 1, 1) level, in any units."""
        norm = _norm(masks)
        brightest = magnitudes.amax((1, 2, 3), keepdim=True)
        unit = torch.where(brightest > 0, brightest, norm)
        operator, measurements = Patterns((masks / norm).to(torch.complex64)), (magnitudes / unit).float()
        flat = torch.ones_like(operator.masks[:, :1])
        rough = cls(operator, measurements, flat, torch.zeros_like(unit).float(), (unit / norm).float(), domain)
        estimate = rough._retrieved()
        level = rough._noise_left_by(estimate) if noise_std is None else (noise_std / unit).float()
        peak = robust_peak(estimate)
        return replace(
            rough,
            measurements=measurements / peak,
            backprojection=estimate / peak,
            noise_std=level / peak,
            scale=rough.scale * peak,
        )

    def residual(self, image: Tensor) -> Tensor:
        """y − |A x|, turned to the phase of A x."""
        field = self.operator.forward(image)
        return self._with_measured_magnitudes(field) - field

    def gradient(self, image: Tensor) -> Tensor:
        """A field far weaker than its measurement would pull without bound, so none is pulled beyond y + σ."""
        if not self.shot_noise:
            return self._real_if_known(-self.operator.adjoint(self.residual(image)))
        field = self.operator.forward(image)
        background = BACKGROUND * self.working_noise**2
        inverse = (power(field) + background).rsqrt()
        poisson = 0.5 + 0.5 * (self.measurements**2 + background) * inverse**2
        growth = poisson.minimum((self.measurements + self.working_noise) * inverse)
        return self._real_if_known(self.operator.adjoint((1 - growth) * field))

    def curvature(self, direction: Tensor) -> Tensor:
        """Gauss and Newton's, at the first estimate: only the part of a change that is in phase with a field counts."""
        phase = self.operator.forward(self.backprojection).sgn()

        def applied(values: Tensor) -> Tensor:
            return self.operator.adjoint(phase * (phase.conj() * self.operator.forward(values)).real)

        if not self.real:
            return applied(direction)
        return torch.complex(applied(direction.real).real, applied(direction.imag).real)

    def data_step(self, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """By gradient steps, each pixel's as long as its light allows."""
        image, length = start, 1 / (USUAL_CURVATURE * self.operator.light + mu)
        for _ in range(steps):
            image = image - length * (self.gradient(image) + mu * (image - centre))
        return image

    def noise_if_complex(self, image: Tensor) -> Tensor:
        """The noise level that is left once the image may be complex; infinite if there are too few masks to tell."""
        if not self.real or self.measurements.shape[1] < 3:
            return torch.full_like(self.scale, torch.inf)
        free = replace(self, domain=Domain.complex)
        return free._noise_left_by(free._fitted(image, PROJECTIONS))

    def _retrieved(self) -> Tensor:
        """The classical solution, from a flat image. The phase of its sum, which is not measured, is made zero."""
        image = self._fitted(self.backprojection * _root_mean_square(self.measurements), self._reflections)
        total = image.sum((1, 2, 3), keepdim=True)
        return torch.where(total == 0, image, image * total.sgn().conj())

    def _fitted(self, image: Tensor, reflections: int) -> Tensor:
        """Relaxed averaged alternating reflections (Luke 2005) find a basin, and plain projections settle in it."""
        field = self.operator.forward(image)
        for _ in range(reflections):
            measured = self._with_measured_magnitudes(field)
            possible = self.operator.forward(self._nearest_image(2 * measured - field))
            field = RELAXATION * (field + possible) + (1 - 2 * RELAXATION) * measured
        for _ in range(PROJECTIONS):
            image = self._nearest_image(self._with_measured_magnitudes(field))
            field = self.operator.forward(image)
        return image

    @property
    def _reflections(self) -> int:
        """A flat image is already near one that is not negative."""
        if self.domain in (Domain.complex, Domain.real):
            return 200
        return max(12, 48 // self.measurements.shape[1])

    def _noise_left_by(self, fit: Tensor) -> Tensor:
        """Each number that was fitted takes the noise of one measurement with it."""
        fitted = self.components * (fit != 0).sum((1, 2, 3), keepdim=True)
        count = self.measurements[0].numel()
        spare = (count - fitted).clamp_min(FEWEST_SPARE * count)
        return (power(self.residual(fit)).sum((1, 2, 3), keepdim=True) / spare).sqrt()

    def _with_measured_magnitudes(self, field: Tensor) -> Tensor:
        return field * (self.measurements * (power(field) + TINY).rsqrt())

    def _nearest_image(self, field: Tensor) -> Tensor:
        return self.constrain(self.operator.adjoint(field) * (1 / self.operator.light.clamp_min(0.01)))

    def _real_if_known(self, image: Tensor) -> Tensor:
        return image.real.to(image.dtype) if self.real else image


class CodedDiffraction(NonlinearModel):
    """y = |F(mask × x)| for each mask, where F is the unitary DFT with frequency zero at index 0.

    Args:
        masks: (masks, height, width), NumPy or torch, of any modulus.
        shot_noise: The noise is that of counting photons. Give False if Gaussian noise is added to the magnitudes.
    """

    modality = "phase_retrieval"

    def __init__(self, masks: Array, *, shot_noise: bool = True) -> None:
        values = as_tensor(masks, "masks")
        shape = tuple(values.shape)
        require(values.ndim == 3 and values.numel(), f"masks must be (masks, H, W), but have shape {shape}")
        require(values.isfinite().all(), "the masks hold NaN or infinite values")
        varied = (values != values[:, :1, :1]).any()
        require(varied, "the masks are the same at every pixel, so their magnitudes do not determine the image")
        self.shot_noise = shot_noise
        self.masks = values.to(torch.promote_types(values.dtype, torch.complex64))

    def forward(self, image: Tensor) -> Tensor:
        """(batch, masks, height, width) magnitudes of (batch, 1, height, width) images."""
        return fft2(self.masks.to(image.device) * image, norm="ortho").abs()

    def problem(self, measurements: Tensor, noise_std: Tensor | None, domain: Domain) -> Magnitudes:
        wanted, shape = ", ".join(map(str, self.masks.shape)), tuple(measurements.shape)
        fits = shape[1:] == self.masks.shape
        require(fits, f"the magnitudes must be (batch, {wanted}) for these masks, but have shape {shape}")
        require(not measurements.is_complex(), "the magnitudes must be real, but are complex; give their abs()")
        advice = "if a background was subtracted from the intensities, clip them at zero before taking the root"
        require((measurements >= 0).all(), f"the magnitudes must not be negative; {advice}")
        masks = batches.expand(self.masks[None].to(measurements.device), len(measurements))
        return replace(Magnitudes.of(masks, measurements, noise_std, domain), shot_noise=self.shot_noise)

    def noise_std(self, problem: Problem) -> Tensor:
        return problem.noise_std * problem.scale * float(_norm(self.masks[None]))

    def misfits(self, problem: Problem, image: Tensor) -> list[str | None]:
        assert isinstance(problem, Magnitudes)
        left = _root_mean_square(problem.residual(image))
        flat = problem.operator.forward(torch.ones_like(image)).abs()
        size, likeness = _root_mean_square(problem.measurements), _correlation(flat, problem.measurements)
        columns = (left, size, problem.noise_std, problem.noise_if_complex(image), likeness)
        return [_describe_misfit(*row) for row in torch.cat(columns, 1).flatten(1).tolist()]


def _describe_misfit(left: float, size: float, noise_std: float, if_complex: float, likeness: float) -> str | None:
    """From the root mean squares of the residual and of the magnitudes, two noise levels, and a correlation."""
    if left <= max(NEGLIGIBLE * size, LOWEST_NOISE):
        return None
    if left > MISFIT * if_complex:
        return 'the magnitudes fit a complex image far better than one of this domain; give domain="complex"'
    if left > MISFIT * noise_std or (left > UNRELATED * size and likeness < CHANCE):
        return (
            f"the image leaves {left / size:.0%} of the magnitudes unexplained, where the noise is "
            f"{noise_std / size:.0%}. Check the masks, the domain and the noise level, and that the measurements are "
            "magnitudes, not intensities, with frequency zero at index 0"
        )
    return None


def _norm(masks: Tensor) -> Tensor:
    return power(masks).sum(1, keepdim=True).amax((2, 3), keepdim=True).sqrt()


def _root_mean_square(values: Tensor) -> Tensor:
    return power(values).mean((1, 2, 3), keepdim=True).sqrt()


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    first, second = (values - values.mean((1, 2, 3), keepdim=True) for values in (first, second))
    return (first * second).mean((1, 2, 3), keepdim=True) / (_root_mean_square(first) * _root_mean_square(second))
