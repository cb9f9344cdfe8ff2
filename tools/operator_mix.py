"""The random linear problems that the general policy is trained on.

Two families are kept out, to test it on: decimation, and masks on the image's Fourier transform.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2

import tfpnp
from tfpnp import batches
from tfpnp.data.augmentation import fit, random_window, vary
from tfpnp.data.dataset import Dataset
from tfpnp.data.recipes import LinearRecipe, one_number
from tfpnp.physics import Blur, Operator, ParallelBeam
from tfpnp.physics.blur import gaussian_kernel, motion_kernel
from tfpnp.physics.operators import probe_like
from tfpnp.physics.random import smooth_field
from tfpnp.transforms.algebra import power

# The families that can share a batch, and how often each such kind is drawn.
KINDS = (["projections"], ["circular blur"], ["blur", "holes", "holes", "mixing", "mixing"])
KIND_SHARES = (0.35, 0.15, 0.5)
GROUP = 6
NOISELESS = 0.06  # The share of problems.


@dataclass(frozen=True)
class Filtered(Operator):
    """weights × (a circular convolution of signs × x, plus offset × the mean of x), with no closed forms."""

    signs: Tensor
    transfer: Tensor
    offset: Tensor
    weights: Tensor

    per_sample = ("signs", "transfer", "offset", "weights")

    @classmethod
    def of(cls, shape, *, signs=1.0, transfer=1.0, offset=0.0, weights=1.0):
        def plane(values):
            return torch.as_tensor(values) * torch.ones(1, 1, *shape)

        return cls(plane(signs), plane(transfer).cfloat(), torch.full((1, 1, 1, 1), offset), plane(weights))

    def forward(self, image):
        filtered = ifft2(self.transfer * fft2(self.signs * image))
        return self.weights * (_like(image, filtered) + self.offset * image.mean((2, 3), keepdim=True))

    def adjoint(self, measurements):
        weighted = self.weights * measurements
        filtered = ifft2(self.transfer.conj() * fft2(weighted))
        return self.signs * _like(measurements, filtered) + self.offset * weighted.mean((2, 3), keepdim=True)


class PlainBeam(ParallelBeam):
    """As another library's projector is solved: with no filtered back-projection and no preconditioner."""

    solve = Operator.solve
    first_estimate = Operator.first_estimate


class OperatorMix(tfpnp.Modality):
    """Projections, blurs, holes and random mixing, of images at many scales.

    `noise` is relative to the root of the mean eigenvalue of Aᴴ A, so that it means much the same in every family.
    `geometry` seeds the angles of projections, which problems must share to run as one batch.
    """

    conditions = {
        "domain": ["real", "positive"],
        "family": ["projections", "circular blur", "blur", "holes", "mixing"],
        "geometry": tfpnp.Uniform(0, 1),
        "noise": tfpnp.LogUniform(0.003, 0.8),
    }

    def image(self, stored, conditions, rng, *, training):
        """A crop of the image at 0.4 to 1.5 times its size. Half of those that may be signed get an offset."""
        side = self.settings.crop
        zoom = _log_uniform(rng, 0.4, 1.5 if rng.random() < 0.3 else 0.8)
        image = fit(stored, max(side, round(zoom * max(stored.shape))))
        image = vary(image, side, rng) if training else image[random_window(image, side, rng)]
        if conditions["domain"] == "real" and rng.random() < 0.5:
            image = (image - rng.uniform(-1, 2) * image.mean()) * rng.choice([-1, 1])
        return image / image.abs().max()

    def operator(self, shape, conditions, rng):
        if conditions["family"] == "projections":
            return _projections(shape, conditions["geometry"])
        builders = {"circular blur": _circular_blur, "blur": _blur, "holes": _holes, "mixing": _mixing}
        return builders[conditions["family"]](shape, rng)

    def recipe(self, image, conditions, rng):
        operator = self.operator(tuple(image.shape), conditions, rng)
        image = image[None, None]
        mean_eigenvalue = power(operator.forward(probe_like(image))).sum() / image.numel() / operator.norm(image) ** 2
        noise = conditions["noise"] ** (0.7 if conditions["family"] == "projections" else 1)
        noise *= float(mean_eigenvalue.sqrt()) * (rng.random() > NOISELESS)
        return LinearRecipe(
            image.cfloat(), operator, one_number(noise), None, conditions["domain"], batches.Objects([rng])
        )


class InGroups(Dataset):
    """Problems come in groups that can run as one batch, which is several times as fast as one at a time."""

    def draw_many(self, count, rng, device, *, training=True):
        parts = []
        for places in torch.arange(count).split(GROUP):
            shared = {"family": KINDS[rng.choice(len(KINDS), p=KIND_SHARES)], "geometry": rng.random()}
            modality = self.modality.under({**shared, "domain": self.mix.random(rng)["domain"]})
            for part in Dataset(self.items, modality).draw_many(len(places), rng, device, training=training):
                parts.append(batches.Placed(places[part.places], part.batch))
        return parts


@lru_cache(maxsize=4)
def _projections(shape, geometry):
    """From 1/16 to 1 view for each pixel of the side: evenly, at random, or with a wedge missing."""
    rng = np.random.default_rng(int(geometry * 2**32))
    views = max(4, round(max(shape) * _log_uniform(rng, 1 / 16, 1 if rng.random() < 0.5 else 0.5)))
    arc = 180 if rng.random() < 0.8 else rng.uniform(90, 160)
    shares = np.arange(views) / views if rng.random() < 0.85 else rng.random(views)
    kind = ParallelBeam if rng.random() < 0.7 else PlainBeam
    return kind(shape, rng.uniform(0, 180) + arc * shares, unit="degrees")


def _circular_blur(shape, rng):
    width = _log_uniform(rng, 0.6, 3.5)
    kernels = [gaussian_kernel(width), motion_kernel(width, rng), _disc(2 * width)]
    return Blur.of(kernels[rng.integers(3)], shape)


def _blur(shape, rng):
    """With no closed form. It may lose the border or some pixels too."""
    border = int(rng.integers(1, 5)) * int(rng.random() < 0.4)
    weights = F.pad(torch.ones([side - 2 * border for side in shape]), [border] * 4)
    if rng.random() < 0.25:
        weights *= _coins(shape, rng.uniform(0.3, 0.9), rng)
    return Filtered.of(shape, transfer=_circular_blur(shape, rng).transfer, weights=weights)


def _disc(radius):
    offsets = torch.arange(-math.ceil(radius), math.ceil(radius) + 1.0)
    return (radius + 0.5 - torch.hypot(offsets[:, None], offsets)).clamp(0, 1)


def _holes(shape, rng):
    """Single pixels, lines, blobs or nothing are lost. What is left may be shaded."""
    kind = rng.choice(["pixels", "lines", "blobs", "nothing"], p=[0.5, 0.15, 0.23, 0.12])
    kept = torch.ones(shape)
    if kind == "pixels":
        kept = _coins(shape, _log_uniform(rng, 0.07, 0.9), rng)
    elif kind == "lines":
        kept = _coins([(shape[0], 1), (1, shape[1])][rng.integers(2)], rng.uniform(0.4, 0.9), rng)
    elif kind == "blobs":
        field = smooth_field(shape, max(shape) // int(rng.integers(3, 8)), rng)
        kept = (field > field.quantile(rng.uniform(0.05, 0.4))).float()
    if rng.random() < 0.2:
        kept = kept * (rng.uniform(0, 1) * smooth_field(shape, int(rng.integers(3, 12)), rng)).exp()
    return Filtered.of(shape, weights=kept)


def _mixing(shape, rng):
    """Random convolution (Romberg 2009). Its singular values may be spread out, and one may dwarf the rest.

    The latter is so for a matrix of zeros and ones. Without the random signs, it favours high or low frequencies.
    """
    transfer = fft2(torch.from_numpy(rng.standard_normal(shape)).float())
    transfer = transfer.sgn() * transfer.abs() ** rng.choice([0, 0, 1, 2.5])
    signs = 1.0
    if rng.random() < 0.8:
        signs = 2 * _coins(shape, 0.5, rng) - 1
    else:
        transfer *= (0.03 + torch.hypot(fftfreq(shape[0])[:, None], fftfreq(shape[1]))) ** rng.uniform(-1, 1)
    transfer /= power(transfer).mean().sqrt()
    offset = math.sqrt(math.prod(shape)) * (rng.random() < 0.2)
    kept = _coins(shape, _log_uniform(rng, 0.1, 1.2), rng)
    return Filtered.of(shape, signs=signs, transfer=transfer, offset=offset, weights=kept)


def _coins(shape, chance, rng):
    return torch.from_numpy(rng.random(shape) < chance).float()


def _log_uniform(rng, low, high):
    return tfpnp.LogUniform(low, high).at(rng.random())


def _like(given, result):
    return result if given.is_complex() else result.real
