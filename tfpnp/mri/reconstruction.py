"""From k-space to images, with nothing more to be given."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.arrays import Array, as_tensor
from tfpnp.denoisers import Denoiser
from tfpnp.errors import require
from tfpnp.hardware import choose_device, pixels_per_batch
from tfpnp.mri.calibration.checks import measure
from tfpnp.mri.calibration.echo import difference, ramp, with_a_common_echo
from tfpnp.mri.calibration.measured import Measured
from tfpnp.mri.calibration.own_maps import OwnMaps
from tfpnp.mri.calibration.pipeline import Calibrated, calibrate
from tfpnp.mri.calibration.plausibility import require_real
from tfpnp.mri.io.scan import check_size
from tfpnp.physics.cartesian import CartesianOperator
from tfpnp.solvers import Solver
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve


@dataclass(frozen=True)
class Result:
    """A reconstruction. For several slices, `image` gains a first axis, `parameters` and `maps` are lists, and the
    rest are arrays.

    image: in the input's units; complex, unless it was said to be real.
    parameters: by name, what was chosen at each iteration, (iterations,) or (iterations, size).
    noise_std: as given or estimated. map_sets: 2 for a folded field of view.
    diverged: the solver blew up, and the image is the zero-filled one.
    """

    image: Array
    iterations: int | np.ndarray
    denoiser_calls: int | np.ndarray
    parameters: dict[str, np.ndarray] | list[dict[str, np.ndarray]]
    noise_std: float | np.ndarray
    map_sets: int | np.ndarray
    diverged: bool | np.ndarray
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

    @property
    def maps(self) -> Tensor | None:
        """As `Result.maps`, computed at each reading."""
        return self.own_maps.compute() if self.own_maps else None


@contextmanager
def _single_precision() -> Iterator[None]:
    """The networks and solvers work in single precision, whatever default the caller has given torch."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)


@_single_precision()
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
) -> Result:
    """Reconstruct centred Cartesian k-space: (H, W), (coils, H, W) or (slices, coils, H, W).

    mask: (W,), (H, W) or one for each slice; by default the samples that are not zero.
    maps: shaped like kspace, or with a first axis of map sets for each slice, or a result's; by default ESPIRiT's.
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
        if several and isinstance(values, list) and len(values) == count and np.ndim(values[0]) >= least_axes - 1:
            return values  # Slices may differ in their number of map sets.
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
    return _gather(results, image if isinstance(kspace, Tensor) else image.numpy())


@torch.no_grad()
def reconstruct_slices(
    slices: Iterable[tuple[Measured, float]], solver: Solver, controller: Controller, *, real: bool
) -> Iterator[SliceResult]:
    """A result for each slice and unit from `measure`, in order. Only a few slices are in memory at a time."""
    slices = with_a_common_echo(slices)
    for first in slices:
        size = max(1, pixels_per_batch(first[0].mask.device) // first[0].mask.numel())
        chunk = [first, *islice(slices, size - 1)]
        filled = [(measured, unit) for measured, unit in chunk if unit > 0]
        calibrated = []
        for alike in _alike(measured for measured, _ in filled):
            if real:
                require_real(alike)
            calibrated += calibrate(alike, real=real)
        results = iter(_solve(calibrated, filled, solver, controller))
        for measured, unit in chunk:
            yield next(results) if unit > 0 else _empty(measured)


def _alike(slices: Iterable[Measured]) -> Iterator[Measured]:
    """Join neighbours that share a mask."""
    for _, group in groupby(slices, lambda one: (batches.layout(one), one.mask.cpu().numpy().tobytes())):
        alike = list(group)
        yield replace(batches.join(alike), mask=alike[0].mask)


def _solve(
    calibrated: list[Calibrated], slices: list[tuple[Measured, float]], solver: Solver, controller: Controller
) -> list[SliceResult]:
    results: dict[int, SliceResult] = {}
    for group in batches.group_by_layout(calibrated):
        batch = batches.join([calibrated[index] for index in group])
        problem = batch.problem
        solution = solve(solver, problem, controller)
        images = batch.finishing.image(problem, solution.image).cpu()
        sets = solution.image.shape[1]
        numbers = (solution.iterations, solution.diverged, problem.scale, problem.noise_std)
        rows = torch.stack([values.flatten().double() for values in numbers], 1).tolist()
        parameters = {name: values.cpu() for name, values in solution.parameters.items()}
        own_maps = _own_maps(batch, [slices[index][0] for index in group])
        for i, (index, (count, diverged, scale, noise_std)) in enumerate(zip(group, rows, strict=True)):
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
                parameters={name: values[i, :iterations].squeeze(1).numpy() for name, values in parameters.items()},
                noise_std=noise_std * unit * scale,
                map_sets=sets,
                diverged=bool(diverged),
                own_maps=own_maps[i],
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
    )


def _gather(results: list[SliceResult], image: Array) -> Result:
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
        _own_maps=[result.own_maps for result in results],
    )
