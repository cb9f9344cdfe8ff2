"""The protocol of a Siemens measurement, in the terms of an ISMRMRD header."""

from dataclasses import dataclass
from typing import Any

from tfpnp.errors import require
from tfpnp.mri.io.encoding import Axis, Encoding, Header
from tfpnp.mri.io.scan import Details

NOISE_BANDWIDTH = 0.793
TRAJECTORIES = {1: "cartesian", 2: "radial", 4: "spiral", 8: "propeller"}
CALIBRATION_MODES = {2: "embedded", 4: "separate", 8: "separate", 16: "interleaved", 32: "interleaved"}
SEXES = {1: "F", 2: "M", 3: "O"}
THREE_DIMENSIONS = 4


@dataclass(frozen=True)
class Protocol:
    """sections: as twixtools parses them. A field whose value is 0 is left out of the file."""

    sections: dict[str, Any]

    def header(self, centre_line: int, centre_partition: int) -> Header:
        trajectory = TRAJECTORIES.get(int(self._number("MeasYaps.sKSpace.ucTrajectory") or 1), "not Cartesian")
        encoding = Encoding(
            axes=self._axes(centre_line, centre_partition),
            trajectory="epi" if "EP" in self._text("Dicom.tScanningSequence") else trajectory,
            multiband_factor=int(self._number("MeasYaps.sSliceAcceleration.lMultiBandFactor")),
            calibration=CALIBRATION_MODES.get(int(self._number("MeasYaps.sPat.ucRefScanMode")), ""),
        )
        return Header([encoding], NOISE_BANDWIDTH, self._details())

    def counts_lines(self) -> bool:
        """A sequence that sets no counters, such as Pulseq with no labels, declares a single line."""
        return self._number("Meas.iNoOfFourierLines", "Config.NLinMeas") != 1

    def dwell_time(self, contrast: int) -> float:
        """µs."""
        return self._number(f"MeasYaps.sRXSPEC.alDwellTime.{contrast}", "MeasYaps.sRXSPEC.alDwellTime.0") / 1000

    def _axes(self, centre_line: int, centre_partition: int) -> dict[str, Axis]:
        """Pixels are square, so a lower phase resolution leaves the outer lines of the grid empty."""
        base = int(self._number("MeasYaps.sKSpace.lBaseResolution"))
        read_view, phase_view, thickness = (
            self._number(f"MeasYaps.sSliceArray.asSlice.0.{name}")
            for name in ("dReadoutFOV", "dPhaseFOV", "dThickness")
        )
        require(base and read_view and phase_view, "its protocol has no matrix or field of view")

        def axis(pixels: int, view: float, oversampling: float, least: float = 0, centre: int = 0) -> Axis:
            encoded = max(round(pixels * oversampling), int(least))
            return Axis(encoded, view * oversampling, pixels, view, centre)

        readout = axis(base, read_view, self._number("Dicom.flReadoutOSFactor", "Meas.flReadoutOSFactor") or 2)
        phase = axis(
            pixels=round(base * phase_view / read_view),
            view=phase_view,
            oversampling=1 + self._number("MeasYaps.sKSpace.dPhaseOversamplingForDialog", "Config.phaseOversampling"),
            least=self._number("MeasYaps.sKSpace.lPhaseEncodingLines"),
            centre=centre_line,
        )
        partition = axis(1, thickness, 1)
        if self._number("MeasYaps.sKSpace.ucDimension") == THREE_DIMENSIONS:
            partition = axis(
                pixels=int(self._number("MeasYaps.sKSpace.lImagesPerSlab", "MeasYaps.sKSpace.lPartitions")),
                view=thickness,
                oversampling=1 + self._number("MeasYaps.sKSpace.dSliceOversamplingForDialog"),
                least=self._number("MeasYaps.sKSpace.lPartitions"),
                centre=centre_partition,
            )
        return {"x": readout, "y": phase, "z": partition}

    def _details(self) -> Details:
        protocol = {
            "Manufacturer": "SIEMENS",
            "MagneticFieldStrength": self._text("Dicom.flMagneticFieldStrength"),
            "PatientPosition": self._text("Dicom.tPatientPosition"),
            "RepetitionTime": str(self._number("MeasYaps.alTR.0") / 1000 or ""),
            "FlipAngle": self._text("MeasYaps.adFlipAngleDegree.0"),
        }
        patient = {
            "PatientName": self._text("Dicom.tPatientName"),
            "PatientID": self._text("Config.PatientID"),
            "PatientBirthDate": self._text("Config.PatientBirthDay").removesuffix(".0"),
            "PatientSex": SEXES.get(int(self._number("Dicom.lPatientSex")), ""),
        }
        contrasts = range(int(self._number("MeasYaps.lContrasts") or 1))
        return Details(protocol, patient, tuple(self._number(f"MeasYaps.alTE.{n}") / 1000 for n in contrasts))

    def _text(self, path: str) -> str:
        value: Any = self.sections
        try:
            for key in path.split("."):
                value = value[int(key) if key.isdecimal() else key]
        except (LookupError, TypeError):
            return ""
        return "" if isinstance(value, list | dict) else str(value)

    def _number(self, *paths: str) -> float:
        """The first of these fields that is there, or 0. Older versions write some in hexadecimal."""
        text = next(filter(None, map(self._text, paths)), "0")
        return int(text, 16) if text.startswith("0x") else float(text)
