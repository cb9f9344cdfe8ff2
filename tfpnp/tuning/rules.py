"""The rules of an episode, which the environment and a policy trained in it share."""

from dataclasses import dataclass
from enum import StrEnum

from tfpnp.errors import require


class Observation(StrEnum):
    """The kinds of observation."""

    features = "features"
    """A vector of subband statistics."""
    residuals = "residuals"
    """The same, and how well the image explains the measurements, by frequency."""
    gradient = "gradient"
    """Nearly as `residuals`, from the data term's gradient alone, which is faster for Cartesian MRI."""
    spectrum = "spectrum"
    """As `residuals`, for any operator: its eigenvalues are logarithms, and μ and the noise are relative to them."""
    images = "images"
    """The state's images, pooled to 64², for convolutions."""


@dataclass
class Rules:
    """How long an episode lasts, what a step costs, and what the agent sees and chooses."""

    iterations_per_step: int = 1
    """Solver iterations between two decisions."""
    max_steps: int = 12
    """The step that ends an episode at the latest."""
    step_penalty: float = 0.05
    """The dB of PSNR that a step must gain to be worth taking."""
    further_actions: bool = False
    """Whether the agent chooses the solver's further parameters too."""
    observation: Observation = Observation.features
    """What the agent sees."""

    def __post_init__(self) -> None:
        require(min(self.iterations_per_step, self.max_steps) >= 1, "iterations_per_step and max_steps must be ≥ 1")
        require(self.step_penalty >= 0, f"step_penalty must not be negative, but is {self.step_penalty}")
        self.observation = Observation(self.observation)

    @property
    def relative(self) -> bool:
        """Whether actions are relative to the operator's spectrum, as what the agent sees is."""
        return self.observation is Observation.spectrum

    @property
    def max_iterations(self) -> int:
        return self.iterations_per_step * self.max_steps
