"""The best next iteration for one example, found by looking at its truth."""

from torch import Tensor

from tfpnp import batches
from tfpnp.data.examples import Examples
from tfpnp.evaluation.search import Lattice, Point, climb
from tfpnp.solvers import Solver
from tfpnp.tuning.controllers import Controller
from tfpnp.tuning.progress import Choices, Progress, advance


class Greedy(Controller):
    """Looks one iteration ahead with the truth of a single example, and stops when nothing gains."""

    LEAST_GAIN = 0.005  # dB

    def __init__(self, solver: Solver, example: Examples) -> None:
        self.max_iterations = solver.iterations
        self.example = example
        self.lattice = Lattice(solver)
        self.point = self.lattice.start

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[Tensor, Choices]:
        device = progress.problem.device
        reached: dict[Point, float] = {}

        def score(points: list[Point]) -> list[float]:
            after = advance(solver, batches.join([progress] * len(points)), self.lattice.choices(points, device), 1)
            reached.update(zip(points, self.example.psnr(solver.image(after.state)).tolist(), strict=True))
            return [reached[point] for point in points]

        self.point = climb(self.point, score)
        gain = reached[self.point] - self.example.psnr(solver.image(progress.state))
        return gain < self.LEAST_GAIN, self.lattice.choices([self.point], device)
