"""From k-space to images, with nothing more to be given."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpnp.arrays import Array, as_tensor, default_dtype
from tfpnp.denoisers import Denoiser
from tfpnp.errors import require
from tfpnp.hardware import choose_device
from tfpnp.mri.adaptation import adapt_to_stack
from tfpnp.mri.calibration.checks import Slice, measure_slices
from tfpnp.mri.io.scan import Scan, check_size
from tfpnp.mri.io.shot_arrays import Named, array_shot_frames
from tfpnp.mri.io.shots import TrajectoryOptions, shot_scan
from tfpnp.mri.io.stored import Stored
from tfpnp.mri.io.trajectory import as_components
from tfpnp.mri.noncartesian.stack import ShotStack
from tfpnp.mri.prepared import Prepare, Prepared, prepare_cartesian
from tfpnp.mri.results import Result, gather
from tfpnp.mri.slices import reconstruct_slices
from tfpnp.solvers import Solver
from tfpnp.trust.misfit import MisfitWarning
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Controller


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
    trajectory: Array | None = None,
    shape: tuple[int, int] | None = None,
    trajectory_units: str | None = None,
    correct_delays: bool = True,
    adapt: bool = False,
    uncertainty: bool = False,
) -> Result:
    """Reconstruct centred Cartesian k-space: (H, W), (coils, H, W) or (slices, coils, H, W).

    With a trajectory, k-space has (shots, samples) in place of (H, W), and its first axis may be slices or frames.
    `abs(result.image)` compares directly with the root-sum-of-squares of the fully sampled coils. The image is NumPy
    or torch, as kspace is.

    Args:
        kspace: Complex, NumPy or torch, in any units.
        mask: (W,), (H, W) or one for each slice; by default the samples that are not zero. With a trajectory, it has
            the shape of the shots and samples.
        maps: Shaped like the coils' images, or with a first axis of map sets for each slice, or a result's; by
            default ESPIRiT's.
        noise_std: Of each of the real and imaginary parts, or the coils' covariance E[n nᴴ]; by default estimated.
        real: The image is real and not negative.
        solver: A name, `module:Class` or an object.
        denoiser: A name, a file, `module:name` or an object; by default the policy's.
        policy: A file, a run folder or any controller; by default the solver's shipped policy, or its defaults.
        device: By default that of a CUDA tensor, else CUDA where there is one.
        trajectory: (shots, samples, 2), or one for each frame, with component 0 along the height. A third component
            makes it a stack of stars.
        shape: With a trajectory, the image's (height, width); by default it follows from the maps or the trajectory.
        trajectory_units: `cycles_per_fov`, `cycles_per_pixel` (±0.5) or `radians_per_pixel` (±π); by default they
            follow from the trajectory's extent.
        correct_delays: Estimate and correct the gradient delays of a radial scan.
        adapt: First fine-tune a copy of the denoiser on this scan, once for all slices.
        uncertainty: Add `error_map`, which takes four more solves.

    Warns:
        MisfitWarning: For a slice that the model cannot explain, as after a spike or motion.

    Raises:
        ValueError: For bad arrays.
    """
    if trajectory is None:
        _check_cartesian_shape(tuple(np.shape(kspace)))
    samples = as_tensor(kspace, "kspace")
    chosen = choose_device(samples.device if device is None and samples.is_cuda else device)
    options = TrajectoryOptions(shape=shape, units=trajectory_units)
    if trajectory is None:
        options.require_unused()
        scan, stack = None, samples[(None,) * (4 - samples.ndim)]
        count = len(stack)
    else:
        if maps is not None and shape is None:
            options = replace(options, shape=np.shape(maps[0] if isinstance(maps, list) else maps)[-2:])
        scan = _shot_scan(samples, as_tensor(trajectory, "trajectory"), options)
        count = len(scan)
    several = samples.ndim == 4 or count > 1
    masks = _of_each(mask.cpu() if isinstance(mask, Tensor) else mask, "mask", count if several else None, 3)
    all_maps = _of_each(maps, "maps", count if several else None, 4)

    def of_grid(positions: Iterable[int]) -> Iterator[list[Prepared]]:
        slices = (Slice(stack[i], masks[i], all_maps[i], noise_std) for i in positions)
        return prepare_cartesian(measure_slices(slices, chosen), real=real)

    def read_shots(index: int) -> Slice:
        assert scan
        part = scan.read(index)
        return Slice(part.kspace, masks[index], all_maps[index], noise_std, trajectory=part.trajectory)

    def like_kspace(name: str, *, magnitude: bool) -> Array:
        images = torch.stack([getattr(result, name) for result in results]).to(samples.device, samples.dtype)
        images = images if several else images[0]
        images = images.abs() if magnitude else images
        return images if isinstance(kspace, Tensor) else images.numpy()

    prepare: Prepare = ShotStack(scan, read_shots, chosen, real, correct_delays).prepare if scan else of_grid
    modality, domain = "radial" if scan else "mri", "positive" if real else "complex"
    method = choose_controller(solver, denoiser, policy, modality=modality, domain=domain)
    if adapt:
        method = adapt_to_stack(prepare, count, *method)
    results = list(reconstruct_slices(prepare(range(count)), *method, uncertainty=uncertainty))
    for position, result in enumerate(results):
        if result.misfit:
            warnings.warn(f"slice {position}: {result.misfit}" if several else result.misfit, MisfitWarning, 3)
    error_map = like_kspace("error_map", magnitude=True) if uncertainty else None
    return gather(results, like_kspace("image", magnitude=real), error_map, scan.trajectory if scan else None)


def _check_cartesian_shape(given: tuple[int, ...]) -> None:
    wanted = "(H, W), (coils, H, W) or (slices, coils, H, W)"
    require(len(given) in (2, 3, 4), f"kspace must be {wanted}, but has shape {given}")
    count, coils, *shape = (1, 1, *given)[-4:]
    coils_last = coils > max(64, 2 * shape[1]) and shape[1] <= 64
    require(not coils_last, f"kspace must be {wanted}, but shape {given} seems to have its coils last")
    check_size(count, coils, shape)


def _shot_scan(kspace: Tensor, trajectory: Tensor, options: TrajectoryOptions) -> Scan:
    """A first axis with a trajectory for each entry is taken for frames, which may share their maps."""
    require(kspace.is_complex(), f"kspace must be complex, but is {kspace.dtype}")
    require(kspace.numel() and trajectory.numel(), "there are no samples")
    points = as_components(trajectory.cpu().numpy())
    given = f"a trajectory of shape {tuple(trajectory.shape)} does not fit kspace of shape {tuple(kspace.shape)}"
    if points.ndim == 2:  # All samples in one row.
        kspace, points = kspace.unsqueeze(-2), points[None]
    fits = points.ndim in (3, 4) and kspace.ndim in (2, 3, 4) and points.shape[-3:-1] == kspace.shape[-2:]
    fits = fits and points.shape[:-3] in ((), (1,), kspace.shape[:-3])
    require(fits, f"{given}: they must be ([frames,] shots, samples, 2) and ([[frames,] coils,] shots, samples)")
    first = "repetition" if points.ndim == 4 else "slice"
    frames = array_shot_frames(
        Named(
            Stored(tuple(kspace.shape), True, lambda index: kspace[index].cpu().numpy()),
            (first, "coil", "shot", "sample")[-kspace.ndim :],
        ),
        Named(Stored(points.shape, False, points.__getitem__), (first, "shot", "sample", "component")[-points.ndim :]),
    )
    return shot_scan(Path(), frames, "arrays", options)


def _of_each(values: Any, name: str, count: int | None, least_axes: int) -> list[Any]:
    """An argument's value for each of `count` slices, or for the only one. With `least_axes`, its first is slices."""
    if isinstance(values, list) and len(values) == count and np.ndim(values[0]) >= least_axes - 1:
        return values  # Slices may differ in their number of map sets.
    values = None if values is None else as_tensor(values, name)
    if values is None or count is None or values.ndim < least_axes:
        return [values] * (count or 1)
    require(len(values) in (1, count), f"{name} of shape {tuple(values.shape)} does not fit {count} slices")
    return list(values.expand(count, *values.shape[1:]))
