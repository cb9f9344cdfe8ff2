"""From a scan's file to an image's file."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from tfpnp.errors import InputError, require
from tfpnp.hardware import choose_device
from tfpnp.mri.calibration.checks import measure
from tfpnp.mri.calibration.pipeline import Measured
from tfpnp.mri.io.cfl import header_of
from tfpnp.mri.io.formats import open_maps, open_scan
from tfpnp.mri.io.masks import read_mask
from tfpnp.mri.io.scan import Scan
from tfpnp.mri.io.writers import Volume, files_of, require_free, write_volume
from tfpnp.mri.reconstruction import SliceResult, reconstruct_slices
from tfpnp.tuning.choice import choose_controller


@dataclass(frozen=True)
class FileOptions:
    """The options of tfpnp-reconstruct."""

    variable: str | None = None
    axes: str | None = None
    mask: Path | None = None
    maps: Path | None = None
    noise_std: float | None = None
    real: bool = False
    solver: str = "admm"
    denoiser: str | None = None
    policy: str | None = None
    device: str | None = None
    overwrite: bool = False


class FileReconstructor:
    """Reconstructs any number of files with one solver and policy."""

    def __init__(self, options: FileOptions) -> None:
        self.options, self.device = options, choose_device(options.device)
        self.solver, self.controller = choose_controller(
            options.solver, options.denoiser, options.policy, real=options.real
        )
        self.mask = read_mask(options.mask) if options.mask else None

    def __call__(self, source: Path, output: Path) -> dict[str, Any]:
        """Write the image, and return the record that was written with it. Slices wait on disk, not in memory."""
        self._require_safe(source, output)
        scan = open_scan(source, variable=self.options.variable, axes=self.options.axes)
        record = self._record(scan)
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=output.parent) as spool:
            results = reconstruct_slices(self._slices(scan), self.solver, self.controller, real=self.options.real)
            try:
                for result in tqdm(results, total=len(scan), unit="slice", leave=False, delay=1, mininterval=1):
                    image = result.image.to(torch.complex64)
                    require(image.isfinite().all(), "its values are too large for single precision")
                    np.save(spool, image.numpy())
                    record["slices"].append(_slice_record(result))
            except InputError as error:
                raise error if str(source) in str(error) else InputError(f"{source}: {error}") from None

            def spooled() -> Iterator[np.ndarray]:
                spool.seek(0)
                return (np.load(spool) for _ in range(len(scan)))

            volume = Volume(spooled, scan.stack, scan.framing.shape, scan.voxel_size, record)
            write_volume(output, volume, overwrite=self.options.overwrite)
        return record

    def _require_safe(self, source: Path, output: Path) -> None:
        inputs = [path for path in (source, self.options.mask, self.options.maps) if path]
        protected = [file for path in inputs for file in (path, header_of(path)) if file.exists()]
        for file in files_of(output):
            require(
                not (file.exists() and any(map(file.samefile, protected))), f"{file} is an input; it is never replaced"
            )
        require_free(output, self.options.overwrite)

    def _slices(self, scan: Scan) -> Iterator[tuple[Measured, float]]:
        maps = open_maps(self.options.maps, scan) if self.options.maps else None
        for index in range(len(scan)):
            part = scan.read(index)
            yield measure(
                part.kspace if part.mask is None or self.mask is None else part.kspace * part.mask,
                self.device,
                mask=part.mask if self.mask is None else self.mask,
                maps=maps(index) if maps else None,
                noise=part.covariance if self.options.noise_std is None else self.options.noise_std,
                reference=part.reference,
                framing=scan.framing,
            )

    def _record(self, scan: Scan) -> dict[str, Any]:
        return {
            "version": version("tfpnp-mri"),
            "source": scan.path.name,
            "solver": self.solver.name,
            "denoiser": self.solver.denoiser.identity,
            "policy": Path(self.options.policy).name if self.options.policy else "default",
            "real": self.options.real,
            "stack": scan.stack,
            "shape": scan.framing.shape,
            "slices": [],
        }


def _slice_record(result: SliceResult) -> dict[str, Any]:
    parameters = {name: values.astype(float).round(6).tolist() for name, values in result.parameters.items()}
    numbers = {name: value for name, value in vars(result).items() if name not in ("image", "own_maps")}
    return numbers | {"parameters": parameters}
