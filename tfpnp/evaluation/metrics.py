"""SSIM, the object's outline, and paired differences. PSNR is the reward too, and lives with the examples."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.special import stdtrit
from torch import Tensor

WINDOW = 7
OBJECT_LEVEL = 0.05


def ssim(image: Tensor, truth: Tensor, peak: Tensor) -> Tensor:
    """(batch,) for real (batch, height, width) images: a uniform 7 × 7 window, as in fastMRI and scikit-image."""
    x, y = (values / peak.view(-1, 1, 1) for values in (image, truth))
    mean_x, mean_y, squares, product = F.avg_pool2d(torch.stack([x, y, x * x + y * y, x * y], 1), WINDOW, 1).unbind(1)
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    cross, energy = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * cross + 0.01**2) / (energy + 0.01**2)
    structure = (2 * unbiased * (product - cross) + 0.03**2) / (unbiased * (squares - energy) + 0.03**2)
    return (luminance * structure).mean((1, 2))


def object_mask(truth: np.ndarray) -> np.ndarray:
    """Where the local mean of a picture with a peak of 1 is above `OBJECT_LEVEL`, and all that this encloses."""
    return ndimage.binary_fill_holes(ndimage.uniform_filter(np.abs(truth), WINDOW) > OBJECT_LEVEL)


def decibels(mean_squared_error: float) -> float:
    """The PSNR of an error that is a share of the peak: at most 120, like the reward's."""
    return float(-10 * np.log10(mean_squared_error + 1e-12))


def mean_with_interval(values: Sequence[float], subjects: Sequence[str]) -> tuple[float, float | None]:
    """The mean, and the half-width of its 95 % interval, or None if there is only one subject.

    Cases of one subject are not independent, so the standard error is clustered by subject, with Student's t.
    """
    mean = float(np.mean(values))
    totals: dict[str, float] = defaultdict(float)
    for value, subject in zip(values, subjects, strict=True):
        totals[subject] += value - mean
    count = len(totals)
    if count < 2:
        return mean, None
    error = np.sqrt(count / (count - 1) * sum(total**2 for total in totals.values())) / len(values)
    return mean, float(stdtrit(count - 1, 0.975) * error)
