"""What a learned controller was trained for."""

from dataclasses import dataclass
from typing import Any

from tfpnp.errors import require
from tfpnp.solvers import Solver


@dataclass(frozen=True)
class Fit:
    """Names only, so that reading one from a file imports nothing.

    Attributes:
        observed: The parts of the solver's state that the controller sees.
        denoiser: Its identity.
        options: The solver's.
        modality: The one trained on. A controller may be used on any other.
    """

    solver: str
    observed: str
    denoiser: str
    options: dict[str, Any]
    modality: str

    @classmethod
    def of(cls, solver: Solver, modality: str) -> "Fit":
        observed = " ".join([*solver.observed, *(name for name, _ in solver.observed_values)])
        return cls(solver.name, observed, solver.denoiser.identity, solver.options, modality)

    def require_kind(self, kind: type[Solver]) -> None:
        """A subclass of the solver trained for will do, since whoever pairs the two means to."""
        names = [getattr(ancestor, "name", None) for ancestor in kind.__mro__]
        require(self.solver in names, f"the policy was trained for solver {self.solver}, not {kind.name}")

    def require_match(self, solver: Solver) -> None:
        self.require_kind(type(solver))
        other = Fit.of(solver, self.modality)
        trained = {"observed": self.observed, "denoiser": self.denoiser, **self.options}
        given = {"observed": other.observed, "denoiser": other.denoiser, **other.options}
        for key, value in trained.items():
            require(given.get(key) == value, f"the policy was trained for {key} {value}, not {given.get(key)}")
