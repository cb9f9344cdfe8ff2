"""From k-space to images, with nothing more to be given."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.arrays import Array, as_tensor, default_dtype
from tfpnp.denoisers import Denoiser
from tfpnp.errors import require
from tfpnp.hardware import choose_device, download
from tfpnp.mri.adaptation import adapt_to_stack
from tfpnp.mri.calibration.checks import Slice, measure_slices, slices_per_batch
from tfpnp.mri.calibration.echo import difference, ramp, with_a_common_echo
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.calibration.own_maps import OwnMaps
from tfpnp.mri.calibration.pipeline import Calibrated, calibrate
from tfpnp.mri.calibration.plausibility import require_real
from tfpnp.mri.io.scan import check_size
from tfpnp.mri.trust import judge
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.solvers import Solver
from tfpnp.trust.assessment import HIGHEST_PSNR
from tfpnp.trust.misfit import MisfitWarning, describe_misfit
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve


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
    """One slice of a `Result`, with tensors on the CPU."""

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

    @property
    def maps(self) -> Tensor | None:
        """As `Result.maps`, computed at each reading."""
        return self.own_maps.compute() if self.own_maps else None


@default_dtype(torch.float32)
def reconstruct(
    kspace: Array,
    mask: Array | None = None,
    maps: Array | list[Array] | None = None,
    noise_std: float | Array | None = None,
    real: bool = False,
    solver: str | Solver = "admm",
    denoiser: str | Path | Denoiser | None = None,
    policy: str | Path | Controller | None = None,
    device: str | torch.device | None = None,
    *,
    adapt: bool = False,
    uncertainty: bool = False,
) -> Result:
    """Reconstruct centred Cartesian k-space: (H, W), (coils, H, W) or (slices, coils, H, W).

    `abs(result.image)` compares directly with the root-sum-of-squares of the fully sampled coils. The image is NumPy
    or torch, as kspace is.

    Args:
        kspace: Complex, NumPy or torch, in any units.
        mask: (W,), (H, W) or one for each slice; by default the samples that are not zero.
        maps: Shaped like kspace, or with a first axis of map sets for each slice, or a result's; by default ESPIRiT's.
        noise_std: Of each of the real and imaginary parts, or the coils' covariance E[n nᴴ]; by default estimated.
        real: The image is real and not negative.
        solver: A name, `module:Class` or an object.
        denoiser: A name, a file, `module:name` or an object; by default the policy's.
        policy: A file, a run folder or any controller; by default the solver's shipped policy, or its defaults.
        device: By default that of a CUDA tensor, else CUDA where there is one.
        adapt: First fine-tune a copy of the denoiser on this scan, once for all slices.
        uncertainty: Add `error_map`, which takes four more solves.

    Warns:
        MisfitWarning: For a slice that the model cannot explain, as after a spike or motion.

    Raises:
        ValueError: For bad arrays.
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
        if several and isinstance(values, list) and len(values) == count and np.ndim(values[0]) >= least_axes - 1:
            return values  # Slices may differ in their number of map sets.
        values = None if values is None else as_tensor(values, name)
        if values is None or not several or values.ndim < least_axes:
            return [values] * count
        require(len(values) in (1, count), f"{name} of shape {tuple(values.shape)} does not fit {count} slices")
        return list(values.expand(count, *values.shape[1:]))

    masks = of_each(mask.cpu() if isinstance(mask, Tensor) else mask, "mask", 3)
    all_maps = of_each(maps, "maps", 4)

    def read(positions: Iterable[int]) -> Iterator[tuple[Measured, float]]:
        return measure_slices((Slice(stack[i], masks[i], all_maps[i], noise_std) for i in positions), chosen)

    def like_kspace(name: str, *, magnitude: bool) -> Array:
        images = torch.stack([getattr(result, name) for result in results]).to(samples.device, samples.dtype)
        images = images if several else images[0]
        images = images.abs() if magnitude else images
        return images if isinstance(kspace, Tensor) else images.numpy()

    method = choose_controller(solver, denoiser, policy, domain="positive" if real else "complex")
    if adapt:
        method = adapt_to_stack(read, count, *method, real=real)
    results = list(reconstruct_slices(read(range(count)), *method, real=real, uncertainty=uncertainty))
    for position, result in enumerate(results):
        if result.misfit:
            warnings.warn(f"slice {position}: {result.misfit}" if several else result.misfit, MisfitWarning, 3)
    error_map = like_kspace("error_map", magnitude=True) if uncertainty else None
    return _gather(results, like_kspace("image", magnitude=real), error_map)


@torch.no_grad()
def reconstruct_slices(
    slices: Iterable[tuple[Measured, float]],
    solver: Solver,
    controller: Controller,
    *,
    real: bool,
    uncertainty: bool = False,
) -> Iterator[SliceResult]:
    """A result for each slice and unit from `measure_slices`, in order. Only a few slices are in memory at a time."""
    slices = with_a_common_echo(slices)
    for first in slices:
        size = slices_per_batch(first[0].kspace.shape[1:], first[0].kspace.device)
        chunk = [first, *islice(slices, size - 1)]
        filled = [(measured, unit) for measured, unit in chunk if unit > 0]
        calibrated = []
        for alike in _alike(measured for measured, _ in filled):
            if real:
                require_real(alike)
            calibrated += calibrate(alike, real=real)
        results = iter(_solve(calibrated, filled, solver, controller, uncertainty))
        for measured, unit in chunk:
            yield next(results) if unit > 0 else _empty(measured)


def _alike(slices: Iterable[Measured]) -> Iterator[Measured]:
    """Join neighbours that share a mask."""
    for _, group in groupby(slices, lambda one: (batches.layout(one), one.mask.numpy().tobytes())):
        alike = list(group)
        yield replace(batches.join(alike), mask=alike[0].mask)


def _solve(
    calibrated: list[Calibrated],
    slices: list[tuple[Measured, float]],
    solver: Solver,
    controller: Controller,
    uncertainty: bool,
) -> list[SliceResult]:
    results: dict[int, SliceResult] = {}
    for group in batches.group_by_layout(calibrated):
        batch = batches.join([calibrated[index] for index in group])
        problem = batch.problem
        solution = solve(solver, problem, controller)
        images = batch.finishing.image(problem, solution.image)
        verdict = judge(batch, solution.image, images, (solver, controller) if uncertainty else None)
        images = images.cpu()
        error_maps = None if verdict.error_map is None else verdict.error_map.cpu().double()
        sets = solution.image.shape[1]
        numbers = (
            solution.iterations,
            solution.diverged,
            problem.scale,
            problem.noise_std,
            verdict.psnr,
            *verdict.misfit.T,
        )
        columns = download([values.flatten() for values in numbers])
        rows = zip(*(column.tolist() for column in columns), strict=True)
        parameters = solution.parameters_by_sample()
        own_maps = _own_maps(batch, [slices[index][0] for index in group])
        for i, (index, (count, diverged, scale, noise_std, psnr, *misfit)) in enumerate(zip(group, rows, strict=True)):
            measured, unit = slices[index]
            iterations = int(count)
            if diverged:
                message = f"{solver.name} diverged by iteration {iterations}; that slice is returned zero-filled"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            image = images[i].to(torch.complex128) * (unit * scale)
            if any(measured.image_ramp):
                image *= ramp(measured.image_ramp, measured.framing)
            results[index] = SliceResult(
                image=image,
                iterations=iterations,
                denoiser_calls=iterations * solver.denoiser_calls * sets,
                parameters=parameters[i],
                noise_std=noise_std * unit * scale,
                map_sets=sets,
                diverged=bool(diverged),
                own_maps=own_maps[i],
                predicted_psnr=psnr,
                misfit=describe_misfit(misfit),
                error_map=None if error_maps is None else error_maps[i] * (unit * scale),
            )
    return [results[index] for index in range(len(calibrated))]


def _own_maps(batch: Calibrated, slices: list[Measured]) -> Sequence[OwnMaps | None]:
    operator = batch.problem.operator
    assert isinstance(operator, CartesianOperator)
    if batch.to_own_coils.shape[1] == 1:
        return [None] * len(slices)
    # Without maps, all coils but one are dead.
    virtual = torch.ones_like(batch.problem.measurements)[:, None] if operator.maps is None else operator.maps
    return [
        OwnMaps(maps, matrix, batch.finishing.framing, difference(measured.echo, measured.image_ramp), measured.framing)
        for maps, matrix, measured in zip(virtual.cpu(), batch.to_own_coils.cpu(), slices, strict=True)
    ]


def _empty(measured: Measured) -> SliceResult:
    framing, coils = measured.framing, measured.kspace.shape[1]
    zero = torch.zeros((), dtype=torch.complex64)
    maps = OwnMaps(zero.expand(1, 1, *framing.encoded), zero.expand(coils, 1), framing, (0, 0), framing)
    return SliceResult(
        image=torch.zeros(framing.shape, dtype=torch.complex128),
        iterations=0,
        denoiser_calls=0,
        parameters={},
        noise_std=0.0,
        map_sets=0,
        diverged=False,
        own_maps=maps if coils > 1 else None,
        predicted_psnr=HIGHEST_PSNR,
        misfit=None,
        error_map=torch.zeros(framing.shape, dtype=torch.float64),
    )


def _gather(results: list[SliceResult], image: Array, error_map: Array | None) -> Result:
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
        _own_maps=[result.own_maps for result in results],
    )
