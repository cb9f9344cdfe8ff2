"""The methods that a policy is compared with."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from tfpnp import batches
from tfpnp.data.dataset import Case, Dataset
from tfpnp.data.examples import Examples
from tfpnp.evaluation.constants import ConstantTuner
from tfpnp.evaluation.descent import Descended
from tfpnp.evaluation.scoring import Method, always
from tfpnp.evaluation.search import Lattice, Point, climb
from tfpnp.solvers import Solver, make_solver
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.progress import Choices, Progress, advance
from tfpnp.tuning.rules import Rules

NOISE_BANDS = 3


class Baselines:
    """Builds the baselines of one solver, tuning them on validation data where they need it."""

    def __init__(
        self, solver: Solver, validation: Dataset, cases: int, device: torch.device, policy: Policy | None = None
    ) -> None:
        self.solver, self.dataset, self.count, self.device, self.policy = solver, validation, cases, device, policy
        self.tuner = ConstantTuner(solver, solver.iterations, device)

    @cached_property
    def validation(self) -> list[Case]:
        return list(self.dataset.cases(self.count))

    def zero_filled(self) -> Method:
        solver = make_solver("zero_filled", self.solver.denoiser)
        return Method("zero_filled", solver, always(Schedule(0)), "The adjoint of the measurements.")

    def untuned_constant(self) -> Method:
        description = "The solver's defaults, which may follow the noise level."
        return Method("untuned_constant", self.solver, always(Schedule(self.solver.iterations)), description)

    def decaying_schedule(self) -> Method | None:
        if all(parameter.name != "eta" for parameter in self.solver.parameters):
            return None
        description = f"The defaults for half the iterations, but eta starts {Decay.FIRST:g} times as high."
        return Method("decaying_schedule", self.solver, always(Decay(self.solver.iterations // 2)), description)

    def tuned_constant(self) -> Method:
        schedule = self._tune(self.validation, f"Tuning {self.solver.name}")
        values = "".join(f"{name} = {values[0]:.3g}, " for name, values in schedule.values.items())
        description = f"Tuned on {self.count} validation cases: {values}{schedule.max_iterations} iterations."
        return Method("tuned_constant", self.solver, always(schedule), description)

    def tuned_per_setting(self) -> Method:
        mix = self.dataset.mix

        def setting(case: Case) -> tuple[str, int]:
            first_choice = next((str(case.conditions[name]) for name in mix.choices), "all")
            return first_choice, mix.band("noise", case.conditions["noise"], NOISE_BANDS)

        groups = defaultdict(list)
        for case in self.validation:
            groups[setting(case)].append(case)
        tuned = {key: self._tune(cases, f"Tuning {key[0]}, noise band {key[1]}") for key, cases in groups.items()}
        overall = self._tune(self.validation, f"Tuning {self.solver.name}")
        description = f"A tuned constant for each kind of problem and each of {NOISE_BANDS} bands of noise."
        return Method("tuned_per_setting", self.solver, lambda case: tuned.get(setting(case), overall), description)

    def greedy(self) -> Method:
        def controller(case: Case) -> Controller:
            return Greedy(self.solver, batches.to_device(case.example, self.device))

        description = "At each iteration, the parameters that gain most. Denoiser calls leave out the search."
        return Method("greedy", self.solver, controller, description, sees_truth=True)

    def oracle(self) -> Method:
        description = "The best constant and stop for each image. Denoiser calls and seconds leave out the search."
        return Method("oracle", self.solver, lambda c: self.tuner.tune([c.example], tolerance=0), description, True)

    def best_schedule(self) -> Method | None:
        if not (self.solver.parameters and self.solver.denoiser.differentiable):
            return None
        policy = self.policy or Policy.untrained(self.solver, Rules(further_actions=True), width=4, stops=False)

        def controller(case: Case) -> Controller:
            return Descended(self.solver, batches.to_device(case.example, self.device), policy)

        description = (
            "Each image's own schedule, by gradient descent. Denoiser calls and seconds leave out the descent."
        )
        return Method("best_schedule", self.solver, controller, description, sees_truth=True)

    def _tune(self, cases: Sequence[Case], label: str) -> Schedule:
        return self.tuner.tune([case.example for case in cases], label=label, together=True)


BASELINES: dict[str, Callable[[Baselines], Method | None]] = {
    builder.__name__: builder
    for builder in (
        Baselines.zero_filled,
        Baselines.untuned_constant,
        Baselines.decaying_schedule,
        Baselines.tuned_constant,
        Baselines.tuned_per_setting,
        Baselines.greedy,
        Baselines.oracle,
        Baselines.best_schedule,
    )
}


class Decay(Controller):
    """The usual hand-made schedule: strong denoising first, falling geometrically to the default."""

    FIRST = 2.0

    def __init__(self, iterations: int) -> None:
        self.max_iterations = iterations

    def decide(self, solver: Solver, progress: Progress, iteration: int) -> tuple[None, Choices]:
        factor = self.FIRST ** (1 - iteration / max(self.max_iterations - 1, 1))
        strengths = (parameter for parameter in solver.parameters if parameter.name == "eta")
        return None, {p.name: factor * p.default_for(progress.problem)[:, None] for p in strengths}


class Greedy(Controller):
    """Looks one iteration ahead with the truth of a single example, and stops when nothing gains."""

    LEAST_GAIN = 0.005  # dB

    def __init__(self, solver: Solver, example: Examples) -> None:
        self.max_iterations, self.example, self.lattice = solver.iterations, example, Lattice(solver)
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
