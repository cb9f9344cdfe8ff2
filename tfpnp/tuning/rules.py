"""The rules of an episode, which the environment and a policy trained in it share."""

from dataclasses import dataclass
from enum import StrEnum

from tfpnp.errors import require


class Observation(StrEnum):
    """features: a vector of subband statistics. images: the state's images, pooled to 64², for convolutions."""

    features = "features"
    residuals = "residuals"
    """The same, and how well the image explains the measurements, by frequency."""
    images = "images"


@dataclass
class Rules:
    """iterations_per_step: run between two decisions. max_steps: the last step ends the episode.

    step_penalty: the dB of PSNR that a step must gain to be worth taking.
    further_actions: choose the solver's further parameters too.
    """

    iterations_per_step: int = 1
    max_steps: int = 12
    step_penalty: float = 0.05
    further_actions: bool = False
    observation: Observation = Observation.features

    def __post_init__(self) -> None:
        require(min(self.iterations_per_step, self.max_steps) >= 1, "iterations_per_step and max_steps must be ≥ 1")
        require(self.step_penalty >= 0, f"step_penalty must not be negative, but is {self.step_penalty}")
        self.observation = Observation(self.observation)

    @property
    def max_iterations(self) -> int:
        return self.iterations_per_step * self.max_steps
