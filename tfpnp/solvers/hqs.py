"""Half-quadratic splitting."""

from tfpnp.physics.problem import Problem
from tfpnp.solvers.base import Parameters
from tfpnp.solvers.shared import MU, Iterate, IterateSolver, strength


class Hqs(IterateSolver):
    """ADMM without its dual variable: x ← argmin ‖y − A x‖² + μ ‖x − v‖², then v ← f(x; η)."""

    name = "hqs"
    parameters = (MU, strength(0.3, 0.65))

    def step(self, problem: Problem, state: Iterate, parameters: Parameters) -> Iterate:
        warm = state.ahead - state.previous + state.image  # The last correction, about the new centre.
        fitted = problem.data_step(state.image, parameters.mu, start=warm, steps=self.cg_steps)
        return state.moved(self.denoise(problem, fitted, parameters.eta), fitted)
