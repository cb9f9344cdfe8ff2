"""A whole evaluation: build the methods, give each the same cases, and write the results."""

import json
import logging
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from tfpnp.data.dataset import evaluation_sets
from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.evaluation.baselines import BASELINES, Baselines
from tfpnp.evaluation.report import write_report
from tfpnp.evaluation.results import Results
from tfpnp.evaluation.scoring import Method, score_cases
from tfpnp.hardware import choose_device
from tfpnp.tuning.policy import Policy, choose_controller

log = logging.getLogger(__name__)

CASES_IN_MEMORY = 16


@dataclass
class Evaluation:
    """policy: a file or run folder; by default the shipped one. seed: of the test cases' masks, coils and noise.

    cases: how many test problems; by default one for each image or raw volume, or enough to cover the mix.
    validation_cases: how many problems the baselines are tuned on.
    """

    solver: str = "admm"
    denoiser: str | None = None
    policy: str | None = None
    baselines: list[str] = field(
        default_factory=lambda: ["zero_filled", "untuned_constant", "decaying_schedule", "tuned_constant"]
    )
    cases: int | None = None
    validation_cases: int = 18
    seed: int = 0
    device: str | None = None
    data: DataSettings = field(default_factory=DataSettings)

    def __post_init__(self) -> None:
        require(self.cases is None or self.cases >= 1, f"cases must be at least 1, but is {self.cases}")
        require(self.validation_cases >= 1, f"validation_cases must be at least 1, but is {self.validation_cases}")
        require(self.seed >= 0, f"seed must not be negative, but is {self.seed}")
        for name in self.baselines:
            require(name in BASELINES, f"unknown baseline {name!r}; choose from: {', '.join(BASELINES)}")


def evaluate(settings: Evaluation, folder: Path) -> Results:
    """Write results.csv and report.html to the folder."""
    device = choose_device(settings.device)
    solver, controller = choose_controller(settings.solver, settings.denoiser, settings.policy)
    seen = controller.seen if isinstance(controller, Policy) else frozenset()
    test, validation = evaluation_sets(settings.data, seen)

    baselines = Baselines(solver, validation, settings.validation_cases, device)
    results = Results([BASELINES[name](baselines) for name in dict.fromkeys(settings.baselines)])
    if isinstance(controller, Policy):
        description = f"The policy in {settings.policy}." if settings.policy else "The shipped policy."
        results.methods.append(Method("learned", solver, lambda case: controller, description))
        results.notes.append(f"learned: {description}")
    else:
        results.notes.append(
            f"No policy ships for {solver.name} with this denoiser; train one, and give it as policy=."
        )
    require(results.methods, "there is nothing to evaluate: no baselines and no policy")
    if test.fingerprints & seen:
        results.notes.append("NOT A TEST SCORE: the policy was trained or validated on all of these files.")

    count, cases = test.test_cases(settings.cases, settings.seed)
    with tqdm(desc="Evaluating", total=count, unit="slice", mininterval=1) as bar:
        while chunk := list(islice(cases, CASES_IN_MEMORY)):
            by_method = [score_cases(method, chunk, device) for method in results.methods]
            for case, *scores in zip(chunk, *by_method, strict=True):
                results.add(case, scores)
            bar.update(len(chunk))
    results.write_csv(folder / "results.csv")
    write_report(results, json.dumps(asdict(settings), indent=2, ensure_ascii=False), folder / "report.html")
    return results
