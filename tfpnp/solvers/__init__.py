"""Iterative solvers, all on the contract of `Solver`."""

from pathlib import Path

from tfpnp import plugins
from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.errors import require
from tfpnp.solvers import admm, classical, consensus, damp, dgec, fista, hqs, pds, red, unified, vdamp, zero_filled
from tfpnp.solvers.base import Parameter, Parameters, Solver

__all__ = ["SOLVERS", "Parameter", "Parameters", "Solver", "make_solver", "solver_class"]

_ALL: tuple[type[Solver], ...] = (
    *(zero_filled.ZeroFilled, classical.CgSense, classical.L1Admm, classical.L1Fista, classical.TvAdmm),
    *(admm.Admm, admm.TiedAdmm, hqs.Hqs, unified.Pgd, fista.Fista, pds.Pds, consensus.Consensus),
    *(red.RedGradientDescent, red.RedAdmm, red.RedFixedPoint, red.RedAccelerated, red.RedConsensus),
    *(unified.RedPro, unified.Unified),
    *(damp.Damp, dgec.DdVamp, vdamp.Vdamp, vdamp.VdampAlpha, vdamp.PVdamp, vdamp.DVdamp, vdamp.PdVdamp),
    *(dgec.Dgec, dgec.DgecPublished, dgec.DgecEm, dgec.DgecPredicted),
)
SOLVERS = {solver.name: solver for solver in _ALL}


def solver_class(name: str) -> type[Solver]:
    """The solver of that name, or your own as `module:Class`."""
    if plugins.is_reference(name):
        kind = plugins.load(name, "solver")
        require(isinstance(kind, type) and issubclass(kind, Solver), f"{name} is not a subclass of Solver")
        return kind
    require(name in SOLVERS, f"unknown solver {name!r}; give module:Class, or choose from: {', '.join(SOLVERS)}")
    return SOLVERS[name]


def make_solver(solver: str | Solver, denoiser: str | Path | Denoiser | None = None) -> Solver:
    """The solver of that name, or your own as `module:Class`, around a denoiser. An object is returned as it is."""
    if isinstance(solver, Solver):
        require(denoiser is None, "a solver object already has its denoiser; give the solver by name, or no denoiser")
        return solver
    return solver_class(solver)(load_denoiser(denoiser))
