"""Iterative solvers, all on the contract of `Solver`."""

from pathlib import Path

from tfpnp.denoisers import Denoiser, load_denoiser
from tfpnp.errors import require
from tfpnp.solvers.admm import Admm
from tfpnp.solvers.base import Parameter, Parameters, Solver
from tfpnp.solvers.zero_filled import ZeroFilled

__all__ = ["SOLVERS", "Parameter", "Parameters", "Solver", "make_solver"]

SOLVERS: dict[str, type[Solver]] = {solver.name: solver for solver in (ZeroFilled, Admm)}


def make_solver(solver: str | Solver, denoiser: str | Path | Denoiser | None = None) -> Solver:
    """The solver of that name, around a denoiser. A solver object is returned as it is."""
    if isinstance(solver, Solver):
        require(denoiser is None, "a solver object already has its denoiser; give the solver by name, or no denoiser")
        return solver
    require(solver in SOLVERS, f"unknown solver {solver!r}; choose from: {', '.join(SOLVERS)}")
    return SOLVERS[solver](load_denoiser(denoiser))
