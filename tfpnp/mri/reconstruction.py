"""From k-space to images, with nothing more to be given."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.denoisers import Denoiser
from tfpnp.errors import require
from tfpnp.hardware import choose_device, pixels_per_batch
from tfpnp.mri.calibration.checks import as_tensor, measure
from tfpnp.mri.calibration.pipeline import Calibrated, Measured, calibrate
from tfpnp.mri.io.scan import check_size
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve
from tfpnp.tuning.shipped import choose_controller


@dataclass(frozen=True)
class Result:
    """A reconstruction. For several slices, `image` gains a first axis, `parameters` is a list, and the rest arrays.

    image: in the input's units; complex, unless it was said to be real.
    parameters: by name, what was chosen at each iteration, (iterations,) or (iterations, size).
    noise_std: as given or estimated. map_sets: 2 for a folded field of view.
    diverged: the solver blew up, and the image is the zero-filled one.
    """

    image: Any
    iterations: Any
    denoiser_calls: Any
    parameters: Any
    noise_std: Any
    map_sets: Any
    diverged: Any


def reconstruct(
    kspace: np.ndarray | Tensor,
    mask: np.ndarray | Tensor | None = None,
    maps: np.ndarray | Tensor | None = None,
    noise_std: float | np.ndarray | Tensor | None = None,
    real: bool = False,
    solver: str | Solver = "admm",
    denoiser: str | Path | Denoiser | None = None,
    policy: str | Path | Controller | None = None,
    device: str | torch.device | None = None,
) -> Result:
    """Reconstruct centred Cartesian k-space: (H, W), (coils, H, W) or (slices, coils, H, W).

    mask: (W,), (H, W) or one for each slice; by default the samples that are not zero.
    maps: shaped like kspace, or with a first axis of map sets for each slice; by default from ESPIRiT.
    noise_std: of each of the real and imaginary parts, or the coils' covariance E[n nᴴ]; by default estimated.
    real: the image is real and not negative.
    policy: a file, a run folder or any controller; by default the solver's shipped policy, or its defaults.
    device: by default that of a CUDA tensor, else CUDA where there is one.

    `abs(result.image)` compares directly with the root-sum-of-squares of the fully sampled coils. The image is NumPy
    or torch, as kspace is. Bad arrays raise ValueError.
    """
    given = tuple(np.shape(kspace))
    wanted = "(H, W), (coils, H, W) or (slices, coils, H, W)"
    require(len(given) in (2, 3, 4), f"kspace must be {wanted}, but has shape {given}")
    count, coils, *shape = (1, 1, *given)[-4:]
    coils_last = coils > max(64, 2 * shape[1]) and shape[1] <= 64
    require(not coils_last, f"kspace must be {wanted}, but shape {given} seems to have its coils last")
    check_size(count, coils, shape)
    samples, several = as_tensor(kspace, "kspace"), len(given) == 4
    stack = samples[(None,) * (4 - samples.ndim)]
    chosen = choose_device(samples.device if device is None and samples.is_cuda else device)

    def of_each(values: Any, name: str, least_axes: int) -> list[Any]:
        values = None if values is None else as_tensor(values, name)
        if values is None or not several or values.ndim < least_axes:
            return [values] * count
        require(len(values) in (1, count), f"{name} of shape {tuple(values.shape)} does not fit {count} slices")
        return list(values.expand(count, *values.shape[1:]))

    parts = zip(stack, of_each(mask, "mask", 3), of_each(maps, "maps", 4), strict=True)
    slices = (measure(one, chosen, mask=its_mask, maps=its_maps, noise=noise_std) for one, its_mask, its_maps in parts)
    results = list(reconstruct_slices(slices, *choose_controller(solver, denoiser, policy, real=real), real=real))

    image = torch.stack([result.image for result in results]).to(samples.device, samples.dtype)
    image = image if several else image[0]
    image = image.abs() if real else image
    result = _gather(results) if several else results[0]
    return replace(result, image=image if isinstance(kspace, Tensor) else image.numpy())


@torch.no_grad()
def reconstruct_slices(
    slices: Iterable[tuple[Measured, float]], solver: Solver, controller: Controller, *, real: bool
) -> Iterator[Result]:
    """A result for each slice and unit from `measure`, in order. Only a few slices are in memory at a time."""
    slices = iter(slices)
    for first in slices:
        size = max(1, pixels_per_batch(first[0].mask.device) // first[0].mask.numel())
        chunk = [first, *islice(slices, size - 1)]
        filled = [(measured, unit) for measured, unit in chunk if unit > 0]
        calibrated = [
            one for alike in _alike(measured for measured, _ in filled) for one in calibrate(alike, real=real)
        ]
        results = iter(_solve(calibrated, [unit for _, unit in filled], solver, controller))
        for measured, unit in chunk:
            empty = torch.zeros(measured.framing.shape, dtype=torch.complex128)
            yield next(results) if unit > 0 else Result(empty, 0, 0, {}, 0.0, 0, False)


def _alike(slices: Iterable[Measured]) -> Iterator[Measured]:
    """Join neighbours that share a mask."""
    for _, group in groupby(slices, lambda one: (batches.layout(one), one.mask.cpu().numpy().tobytes())):
        alike = list(group)
        yield replace(batches.join(alike), mask=alike[0].mask)


def _solve(calibrated: list[Calibrated], units: list[float], solver: Solver, controller: Controller) -> list[Result]:
    results: dict[int, Result] = {}
    for group in batches.group_by_layout(calibrated):
        batch = batches.join([calibrated[index] for index in group])
        solution = solve(solver, batch.problem, controller)
        images, sets = batch.finishing.image(batch.problem, solution.image).cpu(), solution.image.shape[1]
        for i, index in enumerate(group):
            iterations, scale = int(solution.iterations[i]), units[index] * float(batch.problem.scale[i])
            if solution.diverged[i]:
                message = f"{solver.name} diverged by iteration {iterations}; that slice is returned zero-filled"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            results[index] = Result(
                image=images[i].to(torch.complex128) * scale,
                iterations=iterations,
                denoiser_calls=iterations * solver.denoiser_calls * sets,
                parameters={
                    name: v[i, :iterations].squeeze(1).cpu().numpy() for name, v in solution.parameters.items()
                },
                noise_std=float(batch.problem.noise_std[i]) * scale,
                map_sets=sets,
                diverged=bool(solution.diverged[i]),
            )
    return [results[index] for index in range(len(calibrated))]


def _gather(results: list[Result]) -> Result:
    names = [name for name in vars(results[0]) if name not in ("image", "parameters")]
    numbers = {name: np.array([getattr(result, name) for result in results]) for name in names}
    return Result(image=None, parameters=[result.parameters for result in results], **numbers)
