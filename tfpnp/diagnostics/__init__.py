"""Checks of the assumptions behind the solvers: on a denoiser, and on a run."""

from tfpnp.diagnostics.denoiser import DenoiserDiagnosis, diagnose_denoiser
from tfpnp.diagnostics.run import RunDiagnosis, diagnose_run

__all__ = ["DenoiserDiagnosis", "RunDiagnosis", "diagnose_denoiser", "diagnose_run"]
