"""What to evaluate."""

from dataclasses import dataclass, field

from tfpnp.data.settings import DataSettings
from tfpnp.errors import require


@dataclass
class Sweep:
    """Each combination is an experiment with its own tuning and table. An empty list leaves `data` as it is."""

    masks: list[str] = field(default_factory=list)
    accelerations: list[float] = field(default_factory=list)
    snrs: list[float] = field(default_factory=list)


@dataclass
class Evaluation:
    """policy: a file or run folder; by default the shipped one. seed: of the test cases' masks, coils and noise.

    baselines: names of baselines for `solver`, or SOLVER:NAME for another solver.
    cases: how many test problems; by default one for each image or raw volume, or enough to cover the mix.
    validation_cases: how many problems the baselines are tuned on.
    diagnostics: add checks of the denoiser, and of each method's run on the first case, to the report.
    """

    modality: str | None = None
    solver: str = "admm"
    denoiser: str | None = None
    policy: str | None = None
    baselines: list[str] = field(
        default_factory=lambda: ["zero_filled", "untuned_constant", "decaying_schedule", "tuned_constant"]
    )
    cases: int | None = None
    validation_cases: int = 18
    diagnostics: bool = False
    seed: int = 0
    device: str | None = None
    data: DataSettings = field(default_factory=DataSettings)
    sweep: Sweep = field(default_factory=Sweep)

    def __post_init__(self) -> None:
        require(self.cases is None or self.cases >= 1, f"cases must be at least 1, but is {self.cases}")
        require(self.validation_cases >= 1, f"validation_cases must be at least 1, but is {self.validation_cases}")
        require(self.seed >= 0, f"seed must not be negative, but is {self.seed}")
