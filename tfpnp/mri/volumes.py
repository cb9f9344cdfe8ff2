"""From a scan's file to an image's file."""

import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tfpnp.data.folders import fingerprint
from tfpnp.errors import InputError, require
from tfpnp.hardware import choose_device
from tfpnp.mri.adaptation import adapt_to_stack
from tfpnp.mri.calibration.checks import Slice, measure_slices
from tfpnp.mri.io import outputs
from tfpnp.mri.io.cfl import header_of
from tfpnp.mri.io.formats import open_maps, open_scan
from tfpnp.mri.io.masks import read_masks
from tfpnp.mri.io.plan import with_extras
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.io.shots import TrajectoryOptions
from tfpnp.mri.io.spool import Spool
from tfpnp.mri.io.volume import Volume
from tfpnp.mri.noncartesian.stack import ShotStack
from tfpnp.mri.prepared import Prepare, Prepared, prepare_cartesian
from tfpnp.mri.results import SliceResult
from tfpnp.mri.slices import reconstruct_slices
from tfpnp.solvers import Solver
from tfpnp.training.adaptation import require_adaptable
from tfpnp.trust.misfit import MisfitWarning
from tfpnp.tuning.choice import choose_controller
from tfpnp.tuning.controllers import Controller


@dataclass(frozen=True)
class FileOptions:
    """The options of tfpnp-reconstruct."""

    variable: str | None = None
    axes: str | None = None
    trajectory: Path | None = None
    shape: Sequence[int] | None = None
    trajectory_units: str | None = None
    correct_delays: bool = True
    mask: Path | None = None
    maps: Path | None = None
    noise_std: float | None = None
    real: bool = False
    solver: str = "admm"
    denoiser: str | None = None
    policy: str | None = None
    device: str | None = None
    adapt: bool = False
    overwrite: bool = False
    save_phase: bool = False
    save_maps: bool = False
    save_error_map: bool = False
    patient_details: bool = False

    @property
    def extras(self) -> list[str]:
        wanted = {"phase": self.save_phase, "maps": self.save_maps, "error": self.save_error_map}
        return [name for name in wanted if wanted[name]]


class FileReconstructor:
    """Reconstructs any number of files with one solver and policy."""

    def __init__(self, options: FileOptions) -> None:
        self.options, self.device = options, choose_device(options.device)
        self.trajectory = TrajectoryOptions(options.trajectory, options.shape, options.trajectory_units)
        domain = "positive" if options.real else "complex"
        self._method = cache(
            partial(choose_controller, options.solver, options.denoiser, options.policy, domain=domain)
        )
        self.solver, _ = self._method(modality="mri")
        if options.adapt:
            require_adaptable(self.solver)
        if options.mask:
            read_masks(options.mask)  # A bad mask fails once, not for each scan.

    def __call__(self, source: Path, output: Path, *, resume: bool = False) -> str | None:
        """Write the image and its extras, and return a line on how the scan was read.

        resume: keep what the same scan and options have made already, and return None if that is everything.
        """
        options = self.options
        record = self._record(source)
        paths = with_extras(output, options.extras)
        if resume and not options.overwrite:
            paths = {name: path for name, path in paths.items() if not _is_done(path, record)}
        if not paths:
            return None
        for path in paths.values():
            self._require_safe(source, path)
        for_scoring = outputs.suffix_of(output) == ".h5"
        scan = open_scan(
            source, variable=options.variable, axes=options.axes, for_scoring=for_scoring, trajectory=self.trajectory
        )
        record |= {"layout": scan.layout, "stack": scan.stack, "shape": scan.framing.shape}
        method = self._method(modality="radial" if scan.trajectory else "mri")
        record["denoiser"] = method[0].denoiser.identity
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=output.parent) as file:
            images = Spool(file)
            maps, errors = (Spool(file) if name in paths else None for name in ("maps", "error"))
            try:
                record["slices"] = self._solve(scan, method, images, maps, errors)
            except InputError as error:
                raise error if str(source) in str(error) else InputError(f"{source}: {error}") from None
            volume = Volume(scan, scan.stack, images.plane, record, names_patient=options.patient_details)
            if maps:
                outputs.write_volume(paths["maps"], _maps_volume(volume, maps), overwrite=options.overwrite)
            if "phase" in paths:
                phase = replace(volume, image=lambda index: np.angle(images.plane(index)), quantity="phase")
                outputs.write_volume(paths["phase"], phase, overwrite=options.overwrite)
            if errors:
                error_map = replace(volume, image=lambda index: errors.plane(index).real, quantity="error")
                outputs.write_volume(paths["error"], error_map, overwrite=options.overwrite)
            if "image" in paths:
                outputs.write_volume(output, volume, overwrite=options.overwrite)
        return _summary(scan, record["slices"], output)

    def _require_safe(self, source: Path, output: Path) -> None:
        inputs = [path for path in (source, self.options.mask, self.options.maps, self.options.trajectory) if path]
        protected = [file for path in inputs for file in (path, header_of(path)) if file.exists()]
        for file in outputs.existing_files(output):
            require(not any(map(file.samefile, protected)), f"{file} is an input; it is never replaced")
        outputs.require_free(output, self.options.overwrite)

    def _solve(
        self, scan: Scan, method: tuple[Solver, Controller], images: Spool, maps: Spool | None, errors: Spool | None
    ) -> list[dict[str, Any]]:
        """Fill the spools, and return the record of each slice."""
        prepare = self._preparing(scan)
        if self.options.adapt:
            method = adapt_to_stack(prepare, len(scan), *method)
        records = []
        results = reconstruct_slices(prepare(range(len(scan))), *method, uncertainty=errors is not None)
        for index, result in enumerate(tqdm(results, total=len(scan), unit="slice", leave=False, delay=1)):
            images.append(result.image.numpy())
            if maps:
                own = result.maps
                maps.append(np.ones((1, 1, *scan.framing.shape)) if own is None else own.numpy())
            if errors and result.error_map is not None:
                errors.append(result.error_map.numpy())
            if result.misfit:
                warnings.warn(f"slice {index}: {result.misfit}" if len(scan) > 1 else result.misfit, MisfitWarning, 2)
            records.append(_slice_record(result))
        return records

    def _preparing(self, scan: Scan) -> Prepare:
        read, real = self._reading(scan), self.options.real

        def of_grid(positions: Iterable[int]) -> Iterator[list[Prepared]]:
            return prepare_cartesian(measure_slices(map(read, positions), self.device, scan.framing), real=real)

        return (
            ShotStack(scan, read, self.device, real, self.options.correct_delays).prepare
            if scan.trajectory
            else of_grid
        )

    def _reading(self, scan: Scan) -> Callable[[int], Slice]:
        maps = open_maps(self.options.maps, scan) if self.options.maps else None
        masks = None
        if self.options.mask:
            masks = read_masks(self.options.mask, (scan.encoded_axes["height"], scan.encoded_axes["width"]))
            fits = len(masks) in (1, scan.stack["slice"], len(scan))
            require(fits, f"masks of shape {masks.shape} do not fit {len(scan)} slices")

        def read(index: int) -> Slice:
            part = scan.read(index)
            return Slice(
                part.kspace if part.mask is None or masks is None else part.kspace * part.mask,
                mask=part.mask if masks is None else masks[index % len(masks)],
                maps=maps(index) if maps else None,
                noise=part.covariance if self.options.noise_std is None else self.options.noise_std,
                reference=part.reference,
                trajectory=part.trajectory,
            )

        return read

    def _record(self, source: Path) -> dict[str, Any]:
        options = self.options
        of_trajectory = {
            "trajectory": options.trajectory and _content(options.trajectory),
            "shape": options.shape and list(options.shape),
            "trajectory_units": options.trajectory_units,
            "keep_delays": not options.correct_delays,
        }
        return {
            "version": version("tfpnp-mri"),
            "source": source.name,
            "fingerprint": _content(source),
            "solver": self.solver.name,
            "policy": Path(options.policy).name if options.policy else "default",
            "real": options.real,
            "options": {
                "variable": options.variable,
                "axes": options.axes,
                "mask": options.mask and _content(options.mask),
                "maps": options.maps and _content(options.maps),
                "noise_std": options.noise_std,
                "denoiser": options.denoiser and Path(options.denoiser).name,
                "adapt": options.adapt,
                "patient_details": options.patient_details,
                **{name: value for name, value in of_trajectory.items() if value},
            },
        }


def _content(path: Path) -> str:
    """A file's fingerprint. For BART's pairs it is that of the samples, however the pair was named."""
    samples = header_of(path).with_suffix(".cfl")
    is_pair = (path.suffix == ".hdr" or not path.exists()) and samples.exists()
    return fingerprint(samples if is_pair else path) if is_pair or path.is_file() else ""


def _is_done(path: Path, record: dict[str, Any]) -> bool:
    stored = outputs.stored_record(path)
    if stored is None:
        return False
    same = all(
        stored.get(key, record[key]) == record[key] for key in ("fingerprint", "solver", "policy", "real", "options")
    )
    require(same, f"{path} was made from other data or with other options; give --overwrite to replace it")
    return True


def _maps_volume(images: Volume, maps: Spool) -> Volume:
    """Slices with fewer sets of maps than others get zeros for the rest."""
    sets, coils = max(shape[0] for shape in maps.shapes), images.scan.coils

    def plane(index: int) -> np.ndarray:
        own, number = divmod(index, sets * coils)
        return maps.plane(own, number) if number < maps.shapes[own][0] * coils else np.zeros(images.shape, np.complex64)

    return replace(images, stack=images.stack | {"map": sets, "coil": coils}, image=plane)


def _slice_record(result: SliceResult) -> dict[str, Any]:
    parameters = {name: values.astype(float).round(6).tolist() for name, values in result.parameters.items()}
    numbers = {name: value for name, value in vars(result).items() if name not in ("image", "own_maps", "error_map")}
    return numbers | {"parameters": parameters, "sampled": round(result.sampled, 4)}


def _summary(scan: Scan, slices: list[dict[str, Any]], output: Path) -> str:
    filled = [record for record in slices if record["sampled"]] or slices
    names = ("sampled", "noise_std", "predicted_psnr")
    sampled, noise, psnr = (np.median([record[name] for record in filled]) for name in names)
    sizes = " × ".join(map(str, [*scan.stack.values(), *scan.framing.shape]))
    orientation = ", left and right unknown" if scan.affines is None else ""
    found = f"{scan.layout}, {sampled:.0%} sampled, noise {noise:.3g}, predicted PSNR {psnr:.1f} dB"
    delays = np.median([record["gradient_delays"] or [0] for record in filled], 0)
    if delays.any():
        found += f", gradient delays {delays[0]:.2f} and {delays[1]:.2f} samples"
    return f"{scan.path}: {found} -> {output}: {sizes}{orientation}"
