"""Single-photon imaging: each pixel counts how many of its binary cells saw any light."""

import warnings
from dataclasses import dataclass
from numbers import Integral

import torch
from torch import Tensor

from tfpnp.errors import require
from tfpnp.physics.holes import Holes
from tfpnp.physics.nonlinear import NonlinearModel
from tfpnp.physics.problem import Domain, Problem, robust_peak
from tfpnp.transforms.fourier import blur

ANSCOMBE = 3 / 8  # Added to the lit and to the dark cells, it makes the variance of a count's angle most even.
FEWEST_DARK = 1 / 16  # Cells that are taken to stay dark in a pixel, however bright. It bounds the flux.
LEAST_TANGENT = 1e-6
BLUR_PIXELS = 1.5
NEWTON_STEPS = 6


@dataclass(frozen=True, kw_only=True)
class PhotonCounts(Problem):
    """The binomial likelihood of counts, as a function of the angle w whose sin² is a cell's chance of being lit.

    Solvers work on that angle, not on the flux, since its noise is the same in bright and dark pixels, as a denoiser
    expects. With a share q of lit cells, the data term is −½ (q ln sin w + (1 − q) ln cos w), whose curvature is 1 at
    its minimum. Build one with `of`.

    Attributes:
        measurements: The shares q.
        total: The cells in a pixel: (batch, 1, 1, 1).
    """

    total: Tensor

    least_squares = False

    @classmethod
    def of(cls, counts: Tensor, total: Tensor, domain: Domain) -> "PhotonCounts":
        """From float32 (batch, planes, height, width) counts, and the (batch, 1, 1, 1) cells in a pixel."""
        shares = counts / total
        scale = robust_peak(_angle(blur(shares, BLUR_PIXELS).real.clamp(0, 1)))
        estimate = _angle((counts + ANSCOMBE) / (total + 2 * ANSCOMBE))
        return cls(
            operator=Holes(torch.ones_like(total)),
            measurements=shares,
            backprojection=(estimate / scale).to(torch.complex64),
            noise_std=0.5 * total.rsqrt() / scale,
            scale=scale,
            domain=domain,
            total=total,
        )

    def restored(self, image: Tensor) -> Tensor:
        """The flux, −ln cos² w."""
        return (self.constrain(image).real * self.scale).tan().square().log1p()

    def image_of(self, flux: Tensor) -> Tensor:
        """The inverse of `restored`."""
        return (flux.expm1().sqrt().atan() / self.scale).to(torch.complex64)

    def constrain(self, image: Tensor) -> Tensor:
        flux = torch.ones_like(self.total) if self.domain is Domain.unit else (self.total / FEWEST_DARK).log()
        return image.real.clamp_min(0).minimum(self.image_of(flux).real).to(image.dtype)

    def default_strength(self, usual: Tensor) -> Tensor:
        """Every pixel is measured, so the noise is all that there is to remove."""
        return self.working_noise.flatten(1)

    def residual(self, image: Tensor) -> Tensor:
        return self.backprojection - image

    def gradient(self, image: Tensor) -> Tensor:
        """Of the Moreau envelope, which has the same minimum and a curvature under 1. The likelihood's is unbounded."""
        return image - self.data_step(image, torch.ones_like(self.scale), start=image, steps=NEWTON_STEPS)

    def data_step(self, centre: Tensor, mu: Tensor, *, start: Tensor, steps: int) -> Tensor:
        """By Newton's method on t = tan w, for the root of (1 − q) t / 2 − q / (2 t) + μ (atan t − centre).

        That function rises and is concave, so the steps approach its root from below. Only the last one is
        differentiated, which gives the root's implicit gradient.
        """
        lit, dark, target = self.measurements / 2, (1 - self.measurements) / 2, centre.real * self.scale

        def newton_step(tangent: Tensor) -> Tensor:
            tangent = tangent.clamp(LEAST_TANGENT, 1 / LEAST_TANGENT)
            value = dark * tangent - lit / tangent + mu * (tangent.atan() - target)
            slope = dark + lit / tangent**2 + mu.detach() / (1 + tangent**2)
            return (tangent - value / slope).clamp_min(0)

        with torch.no_grad():
            # With t in place of atan t, the equation is quadratic and its root a little too low.
            tangent = _positive_root(dark + mu, -mu * target, -lit)
            for _ in range(steps - 1):
                tangent = newton_step(tangent)
        return (newton_step(tangent).atan() / self.scale).to(centre.dtype)


class SinglePhoton(NonlinearModel):
    """Each pixel has `cells` × `cells` binary cells, and counts those that at least one photon reached.

    The image is the flux x, the mean number of photons that reach a cell, so a count is Binomial(cells², 1 − e⁻ˣ).
    """

    modality = "single_photon"

    def __init__(self, cells: int) -> None:
        sound = isinstance(cells, Integral) and cells >= 1
        require(sound, f"cells is the number along one side of a pixel, a whole number from 1, but is {cells!r}")
        self.cells = int(cells)

    def forward(self, image: Tensor) -> Tensor:
        """The mean counts."""
        return -(self.cells**2) * torch.expm1(-image)

    def problem(self, measurements: Tensor, noise_std: Tensor | None, domain: Domain) -> PhotonCounts:
        known = domain in (Domain.positive, Domain.unit)
        require(known, f"a photon flux is not negative, so domain must be positive or unit, but is {domain}")
        shape, total = tuple(measurements.shape), self.cells**2
        require(len(shape) == 4, f"the counts must be (batch, 1, H, W), but have shape {shape}")
        whole = not measurements.is_complex() and (measurements == measurements.round()).all()
        require(whole, "the counts must be whole numbers: how many of a pixel's cells were lit, not their share")
        low, high = (int(end) for end in measurements.aminmax())
        allowed = f"a pixel of {self.cells} × {self.cells} cells counts from 0 to {total}"
        require(low >= 0 and high <= total, f"{allowed}, but the counts run from {low} to {high}")
        if noise_std is not None:
            warnings.warn("noise_std is ignored: the noise of photon counts follows from the counts", stacklevel=5)
        counts = measurements.float()
        return PhotonCounts.of(counts, counts.new_full((len(counts), 1, 1, 1), total), domain)


def _angle(chance: Tensor) -> Tensor:
    return chance.sqrt().asin()


def _positive_root(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Of a t² + b t + c, for a > 0 ≥ c, without cancellation."""
    spread = (b**2 - 4 * a * c).sqrt()
    return torch.where(b > 0, -2 * c / (b + spread), (spread - b) / (2 * a))
