"""Iterative solvers, all on the contract of `Solver`."""

import pkgutil
from pathlib import Path

from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.errors import InputError, require
from tfpnp.solvers import admm, classical, consensus, damp, dgec, fista, hqs, pds, red, unified, vdamp, zero_filled
from tfpnp.solvers.base import Parameter, Parameters, Solver

__all__ = ["SOLVERS", "Parameter", "Parameters", "Solver", "make_solver"]

_ALL: tuple[type[Solver], ...] = (
    *(zero_filled.ZeroFilled, classical.CgSense, classical.L1Admm, classical.L1Fista, classical.TvAdmm),
    *(admm.Admm, admm.TiedAdmm, hqs.Hqs, unified.Pgd, fista.Fista, pds.Pds, consensus.Consensus),
    *(red.RedGradientDescent, red.RedAdmm, red.RedFixedPoint, red.RedAccelerated, red.RedConsensus),
    *(unified.RedPro, unified.Unified),
    *(damp.Damp, dgec.DdVamp, vdamp.Vdamp, vdamp.VdampAlpha, vdamp.PVdamp, vdamp.DVdamp, vdamp.PdVdamp),
    *(dgec.Dgec, dgec.DgecPublished, dgec.DgecEm, dgec.DgecPredicted),
)
SOLVERS = {solver.name: solver for solver in _ALL}


def make_solver(solver: str | Solver, denoiser: str | Path | Denoiser | None = None) -> Solver:
    """The solver of that name, or your own as `module:Class`, around a denoiser. An object is returned as it is."""
    if isinstance(solver, Solver):
        require(denoiser is None, "a solver object already has its denoiser; give the solver by name, or no denoiser")
        return solver
    require(solver in SOLVERS or ":" in str(solver), f"unknown solver {solver!r}; choose from: {', '.join(SOLVERS)}")
    try:
        kind = SOLVERS.get(solver) or pkgutil.resolve_name(solver)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import solver {solver}: {error}; is its folder on PYTHONPATH?") from error
    require(isinstance(kind, type) and issubclass(kind, Solver), f"{solver} is not a subclass of Solver")
    return kind(load_denoiser(denoiser))
