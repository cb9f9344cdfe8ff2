"""What to evaluate."""

from dataclasses import dataclass, field
from typing import Any

from tfpnp.data.settings import DataSettings, Reward
from tfpnp.errors import require

CLASSICAL = "classical"
DEFAULT_BASELINES = (
    *("zero_filled", CLASSICAL, "untuned_constant", "decaying_schedule", "dpir"),
    *("tuned_constant", "tuned_defaults", "fitted_schedule"),
)


@dataclass
class Sweep:
    """Each combination is an experiment with its own tuning and table. An empty list leaves `data` as it is."""

    masks: list[str] = field(default_factory=list)
    """MRI: values of the condition `mask`."""
    accelerations: list[float] = field(default_factory=list)
    """MRI: values of the condition `acceleration`."""
    snrs: list[float] = field(default_factory=list)
    """Values of `data.snr`, in dB. The report plots quality against them."""
    conditions: dict[str, Any] = field(default_factory=dict)
    """A list of values for any of the modality's conditions."""


# Hydra can describe no union of a name and an object, so the fields that take both are typed Any.
@dataclass
class Evaluation:
    """The settings of `tfpnp-evaluate`."""

    modality: Any = None
    """A name, `module:Class` or a `Modality`; by default the policy's own, or `mri`."""
    solver: Any = None
    """A name, `module:Class` or a `Solver`; by default the policy's own, or `admm`."""
    denoiser: Any = None
    """A name, a file, `module:name` or a `Denoiser`; by default the policy's."""
    policy: Any = None
    """A file, a run or sweep folder, `shipped` (the default), `module:name`, a `Controller`, or a list of these."""
    reward: Reward | None = None
    """`psnr` or `held_out`; by default `held_out` only if no test scan has a true image."""
    baselines: list[str] = field(default_factory=lambda: list(DEFAULT_BASELINES))
    """Names of baselines for `solver`, SOLVER:NAME for another solver, or `classical` for the modality's own."""
    cases: int | None = None
    """How many test problems; by default one for each image or raw volume, or enough to cover the mix."""
    validation_cases: int = 18
    """How many problems the baselines are tuned on."""
    fit_steps: int | None = None
    """Gradient steps of `fitted_schedule`, on two problems each; by default three for each validation case."""
    save_arrays: bool = False
    """Write the truth and each method's image of every test slice to `arrays/`."""
    diagnostics: bool = False
    """Add checks of the denoiser, and of each method's run on the first case, to the report."""
    seed: int = 0
    """Of the test problems' conditions and noise."""
    device: str | None = None
    """By default CUDA where there is one."""
    data: DataSettings = field(default_factory=DataSettings)
    """The images, and the conditions under which they are measured."""
    sweep: Sweep = field(default_factory=Sweep)
    """Conditions to fix in turn."""

    def __post_init__(self) -> None:
        require(self.cases is None or self.cases >= 1, f"cases must be at least 1, but is {self.cases}")
        require(self.validation_cases >= 1, f"validation_cases must be at least 1, but is {self.validation_cases}")
        require(self.fit_steps is None or self.fit_steps >= 1, f"fit_steps must be at least 1, but is {self.fit_steps}")
        require(self.seed >= 0, f"seed must not be negative, but is {self.seed}")
