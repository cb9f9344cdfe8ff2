"""Solving prepared slices in batches, and bringing their images back to the scan's units."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import torch

from tfpnp import batches
from tfpnp.hardware import download
from tfpnp.mri.calibration.echo import difference, ramp
from tfpnp.mri.calibration.own_maps import OwnMaps
from tfpnp.mri.calibration.pipeline import Calibrated
from tfpnp.mri.prepared import Prepared
from tfpnp.mri.results import SliceResult
from tfpnp.mri.trust import judge
from tfpnp.physics.coils import CoilOperator
from tfpnp.solvers import Solver
from tfpnp.trust.assessment import HIGHEST_PSNR
from tfpnp.trust.misfit import describe_misfit
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.loop import solve


@torch.no_grad()
def reconstruct_slices(
    chunks: Iterable[list[Prepared]], solver: Solver, controller: Controller, *, uncertainty: bool = False
) -> Iterator[SliceResult]:
    """A result for each slice, in order."""
    for chunk in chunks:
        results = iter(_solve([one for one in chunk if one.calibrated], solver, controller, uncertainty))
        for one in chunk:
            yield next(results) if one.calibrated else _empty(one)


def _solve(slices: list[Prepared], solver: Solver, controller: Controller, uncertainty: bool) -> list[SliceResult]:
    calibrated = [one.calibrated for one in slices if one.calibrated]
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
        own_maps = _own_maps(batch, [slices[index] for index in group])
        for i, (index, (count, diverged, scale, noise_std, psnr, *misfit)) in enumerate(zip(group, rows, strict=True)):
            prepared = slices[index]
            unit = prepared.unit
            iterations = int(count)
            if diverged:
                message = f"{solver.name} diverged by iteration {iterations}; that slice is returned zero-filled"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            image = images[i].to(torch.complex128) * (unit * scale)
            if any(prepared.image_ramp):
                image *= ramp(prepared.image_ramp, prepared.framing)
            results[index] = SliceResult(
                image=image,
                iterations=iterations,
                denoiser_calls=iterations * solver.denoiser_calls * sets,
                parameters=parameters[i],
                noise_std=noise_std * unit * scale if prepared.noise_std is None else prepared.noise_std,
                map_sets=sets,
                diverged=bool(diverged),
                own_maps=own_maps[i],
                predicted_psnr=psnr,
                misfit=describe_misfit(misfit),
                error_map=None if error_maps is None else error_maps[i] * (unit * scale),
                sampled=prepared.sampled,
                gradient_delays=prepared.gradient_delays,
            )
    return [results[index] for index in range(len(calibrated))]


def _own_maps(batch: Calibrated, slices: list[Prepared]) -> Sequence[OwnMaps | None]:
    operator = batch.problem.operator
    assert isinstance(operator, CoilOperator)
    if batch.to_own_coils.shape[1] == 1:
        return [None] * len(slices)
    # Without maps, all coils but one are dead.
    virtual = torch.ones_like(batch.problem.backprojection)[:, None] if operator.maps is None else operator.maps
    return [
        OwnMaps(maps, matrix, batch.finishing.framing, difference(prepared.echo, prepared.image_ramp), prepared.framing)
        for maps, matrix, prepared in zip(virtual.cpu(), batch.to_own_coils.cpu(), slices, strict=True)
    ]


def _empty(prepared: Prepared) -> SliceResult:
    framing, coils = prepared.framing, prepared.coils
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
        sampled=prepared.sampled,
        gradient_delays=prepared.gradient_delays,
    )
