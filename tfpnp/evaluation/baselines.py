"""The methods that a policy is compared with."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import torch

from tfpnp import batches
from tfpnp.data.conditions import Mix
from tfpnp.data.dataset import Case, Dataset
from tfpnp.evaluation.cache import cache_file, remembered
from tfpnp.evaluation.descent import Descended
from tfpnp.evaluation.fitting import NoGradientError, fit_schedule
from tfpnp.evaluation.greedy import Greedy
from tfpnp.evaluation.schedules import Decay, Dpir, FittedSchedule, chosen_actions
from tfpnp.evaluation.scoring import Method, always
from tfpnp.evaluation.search import Lattice
from tfpnp.evaluation.settings import Evaluation
from tfpnp.evaluation.tuner import Tuner
from tfpnp.solvers import Solver, make_solver
from tfpnp.solvers.hqs import Hqs
from tfpnp.tuning.controllers import Controller, Schedule
from tfpnp.tuning.policy import Policy
from tfpnp.tuning.rules import Rules

NOISE_BANDS = 3
FEWEST_SCREENED = 6
FIT_STEPS_PER_CASE = 3


class LeftOutError(Exception):
    """A baseline does not apply. The message says why."""


class Baselines:
    """Builds the baselines of one solver, tuning them on validation data where they need it.

    Args:
        solver: The one that they drive.
        validation: The data to tune on.
        settings: Say how much of it to use.
        device: Where to tune.
        policies: Those under test that drive this solver. The fitted schedule chooses whatever any of them does.
    """

    def __init__(
        self,
        solver: Solver,
        validation: Dataset,
        settings: Evaluation,
        device: torch.device,
        policies: Sequence[Controller] = (),
    ) -> None:
        self.solver = solver
        self.dataset = validation
        self.count = settings.validation_cases
        self.fit_steps = settings.fit_steps or FIT_STEPS_PER_CASE * settings.validation_cases
        self.device = device
        self.policies = policies
        self._fitted: FittedSchedule | None = None

    @cached_property
    def validation(self) -> list[Case]:
        return list(self.dataset.cases(self.count))

    def zero_filled(self) -> Method:
        solver = make_solver("zero_filled", self.solver.denoiser)
        return Method("zero_filled", solver, always(Schedule(0)), "The first estimate, where every solver starts.")

    def untuned_constant(self) -> Method:
        description = "The solver's defaults, which may follow the noise level."
        return Method("untuned_constant", self.solver, always(Schedule(self.solver.iterations)), description)

    def decaying_schedule(self) -> Method:
        _applies(any(parameter.name == "eta" for parameter in self.solver.parameters), "the solver has no eta")
        description = f"The defaults for half the iterations, but eta starts {Decay.FIRST:g} times as high."
        return Method("decaying_schedule", self.solver, always(Decay(self.solver.iterations // 2)), description)

    def dpir(self) -> Method:
        _applies(self.solver.denoiser_calls, "the solver calls no denoiser")
        return dpir(self.solver)

    def tuned_constant(self) -> Method:
        schedule = self._tuner(self.validation).constant(self.solver.iterations)
        values = "".join(f"{name} = {values[0]:.3g}, " for name, values in schedule.values.items())
        description = f"Tuned on {self.count} validation cases: {values}{schedule.max_iterations} iterations."
        return Method("tuned_constant", self.solver, always(schedule), description)

    def tuned_defaults(self, iterations: int | None = None) -> Method:
        _applies(Lattice(self.solver).parameters, "the solver has no parameters to tune")
        tuned = self._tuner(self.validation).defaults(iterations or self.solver.iterations)
        description = f"The defaults, tuned on {self.count} validation cases: {tuned}."
        return Method("tuned_defaults", self.solver, always(tuned), description)

    def fitted_schedule(self) -> Method:
        iterations = max((policy.max_iterations for policy in self.policies), default=0) or self.solver.iterations
        self._fitted = self._fit(iterations, self.fit_steps, None)
        description = (
            f"All {self._fitted.offsets.numel()} numbers of {iterations} iterations as offsets from the defaults, "
            f"fitted to the validation images in {self.fit_steps} steps. It is blind to the state."
        )
        return Method("fitted_schedule", self.solver, always(self._fitted), description)

    def shortened(self, method: Method, iterations: int) -> Method:
        """`fitted_schedule` or `tuned_defaults`, tuned again for fewer iterations: cutting it short is not its best."""
        if method.name.startswith("fitted_schedule"):
            controller = always(self._fit(iterations, math.ceil(self.fit_steps / 2), self._fitted))
        else:
            controller = self.tuned_defaults(iterations).controller
        description = f"{method.name}, tuned again for {iterations} iterations, to compare at equal calls."
        return replace(method, name=f"{method.name}@{iterations}", controller=controller, description=description)

    def tuned_per_setting(self) -> Method:
        groups = defaultdict(list)
        for case in self.validation:
            groups[_setting(self.dataset.mix, case)].append(case)
        tuned = {key: self._tuner(cases).constant(self.solver.iterations) for key, cases in groups.items()}
        overall = self._tuner(self.validation).constant(self.solver.iterations)

        def controller(case: Case) -> Controller:
            return tuned.get(_setting(self.dataset.mix, case), overall)

        kinds = "".join(f"each {name} and " for name in list(self.dataset.mix.choices)[:1])
        description = f"A constant for {kinds}each of {NOISE_BANDS} bands of noise, tuned on validation cases."
        return Method("tuned_per_setting", self.solver, controller, description)

    def greedy(self) -> Method:
        def controller(case: Case) -> Controller:
            return Greedy(self.solver, batches.to_device(case.example, self.device))

        description = "At each iteration, the parameters that gain most. Denoiser calls leave out the search."
        return Method("greedy", self.solver, controller, description, sees_truth=True)

    def oracle(self) -> Method:
        def controller(case: Case) -> Controller:
            return Tuner(self.solver, [case.example], self.device).constant(self.solver.iterations, tolerance=0)

        description = "The best constant and stop for each image. Denoiser calls and seconds leave out the search."
        return Method("oracle", self.solver, controller, description, sees_truth=True)

    def best_schedule(self) -> Method:
        _applies(self.solver.parameters, "the solver has no parameters to tune")
        _applies(self.solver.denoiser.differentiable, "the denoiser has no gradient")
        trained = (policy for policy in self.policies if isinstance(policy, Policy))
        policy = next(trained, None) or Policy.untrained(self.solver, Rules(further_actions=True), width=4, stops=False)

        def controller(case: Case) -> Controller:
            return Descended(self.solver, batches.to_device(case.example, self.device), policy)

        description = "Each image's own schedule, by gradient descent. Calls and seconds leave out the descent."
        return Method("best_schedule", self.solver, controller, description, sees_truth=True)

    def _tuner(self, cases: Sequence[Case]) -> Tuner:
        """The first cases already cover the mix evenly, with each kind of problem in turn."""
        kinds = math.prod(len(values) for values in self.dataset.mix.choices.values())
        screened = max(FEWEST_SCREENED, kinds, len(cases) // 3)
        return Tuner(self.solver, [case.example for case in cases], self.device, screened=screened, together=True)

    def _fit(self, iterations: int, steps: int, start: FittedSchedule | None) -> FittedSchedule:
        """A fit that ends under the defaults, as it may where the gradient is chaotic, gives way to them."""
        further = not self.policies or any(not isinstance(p, Policy) or p.rules.further_actions for p in self.policies)
        _applies(chosen_actions(self.solver, further).size, "the solver has no parameters to fit")
        tuner = self._tuner(self.validation)

        def schedule(offsets: list[list[float]]) -> FittedSchedule:
            return FittedSchedule(self.solver, torch.tensor(offsets), further=further)

        def replay(offsets: list[list[float]]) -> list[float]:
            return tuner.replay(schedule(offsets))

        def fit() -> list[list[float]]:
            fitted = fit_schedule(
                self.solver, self.dataset, iterations, further=further, steps=steps, start=start, device=self.device
            )
            candidates = fitted.offsets.tolist(), torch.zeros_like(fitted.offsets).tolist()
            return max(candidates, key=lambda offsets: sum(replay(offsets)))

        drawn_from = (self.dataset.fingerprints, replace(self.dataset.modality.settings, path=None, val_path=None))
        file = cache_file(self.solver, tuner.examples, drawn_from, iterations, further, steps, start and start.offsets)
        try:
            return schedule(remembered(file, fit, replay, together=True))
        except NoGradientError as error:
            raise LeftOutError(str(error)) from error


BASELINES: dict[str, Callable[[Baselines], Method]] = {
    builder.__name__: builder
    for builder in (
        Baselines.zero_filled,
        Baselines.untuned_constant,
        Baselines.decaying_schedule,
        Baselines.dpir,
        Baselines.tuned_constant,
        Baselines.tuned_defaults,
        Baselines.fitted_schedule,
        Baselines.tuned_per_setting,
        Baselines.greedy,
        Baselines.oracle,
        Baselines.best_schedule,
    )
}


def dpir(solver: Solver) -> Method:
    """With this solver's denoiser."""
    description = "DPIR's published schedule: 8 iterations of half-quadratic splitting, with the same denoiser."
    return Method("dpir", Hqs(solver.denoiser, cg_steps=solver.cg_steps), always(Dpir()), description)


def _applies(condition: object, reason: str) -> None:
    if not condition:
        raise LeftOutError(reason)


def _setting(mix: Mix, case: Case) -> tuple[str, int]:
    """The value of the modality's first list of choices, and the band of noise."""
    kind = next((str(case.conditions[name]) for name in mix.choices), "")
    if "noise" not in mix.distributions:
        return kind, 0
    if "noise" in mix.choices:
        return f"{kind} {case.conditions['noise']}", 0
    return kind, mix.band("noise", case.conditions["noise"], NOISE_BANDS)
