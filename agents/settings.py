"""The settings of the agent and of its training."""

from dataclasses import dataclass, field
from enum import StrEnum

from tfpnp.data.settings import DataSettings
from tfpnp.errors import require
from tfpnp.training.settings import RunSettings
from tfpnp.tuning.rules import Rules


class Gradient(StrEnum):
    """How π₂ learns: by differentiating through the solver, or from the returns of noisy actions."""

    model_based = "model_based"
    model_free = "model_free"


@dataclass
class AgentSettings:
    """gradient: how the parameters are learned. stops: whether stopping is learned; if not, episodes run to the limit.

    window: the steps that one gradient spans before the critic takes over; None spans the rest of the episode.
    episodes: new episodes in each round of training. updates: gradient steps that follow them.
    batch_size: states drawn from the buffer for each gradient step. buffer_size: states that it holds;
        with 0, each gradient step plays `batch_size` new episodes instead.
    replays: further updates of the critic and π₁ for each gradient step, on stored transitions, without the solver.
    replay_size, replay_batch_size: transitions stored, and drawn for each of those.
    exploration: the deviation of the noise added to π₂'s unbounded output while training. By default there
        is none for the model-based gradient, and 0.08 for the model-free one.
    temperature: the weight of π₁'s entropy in dB. Keep it well under the step penalty.
    pull: the weight in dB of half the squared departure from the defaults. It keeps actions off their flat ends.
    sample_gradient_limit: the largest norm of one sample's gradient with respect to its actions.
    target_rate: how far the target critic moves towards the critic in each update.
    denoiser_learning_rate: above 0, the denoiser is fine-tuned through the solver too, and saved in the policy.
    """

    gradient: Gradient = Gradient.model_based
    stops: bool = True
    width: int = 128
    window: int | None = None
    episodes: int = 4
    updates: int = 3
    batch_size: int = 4
    buffer_size: int = 64
    replays: int = 6
    replay_size: int = 2048
    replay_batch_size: int = 128
    discount: float = 1.0
    exploration: float | None = None
    temperature: float = 0.01
    pull: float = 0.02
    sample_gradient_limit: float = 10.0
    learning_rate: float = 2e-3
    stop_learning_rate: float = 1e-3
    critic_learning_rate: float = 2e-3
    target_rate: float = 0.1
    denoiser_learning_rate: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("exploration", "temperature", "pull", "buffer_size", "denoiser_learning_rate"):
                require(value is None or value >= 0, f"agent.{name} must not be negative, but is {value}")
            elif name not in ("gradient", "stops") and value is not None:
                require(value > 0, f"agent.{name} must be positive, but is {value}")
        require(max(self.discount, self.target_rate) <= 1, "agent.discount and agent.target_rate must be at most 1")
        require(self.width >= 4, f"agent.width must be at least 4, but is {self.width}")
        self.gradient = Gradient(self.gradient)
        require(
            self.gradient is Gradient.model_based or self.action_noise > 0, "the model-free gradient needs exploration"
        )

    @property
    def action_noise(self) -> float:
        return 0.08 * (self.gradient is Gradient.model_free) if self.exploration is None else self.exploration


@dataclass
class PolicyTraining(RunSettings):
    """policy: a file or run folder to fine-tune, or `shipped`, or `new`.

    By default, training on raw scans starts from the shipped policy where that fits the run, and any other is new.

    flips: `admm` flips the image between iterations. A policy that is fine-tuned keeps its flips.
    """

    steps: int = 180
    validate_every: int = 30
    modality: str = "mri"
    solver: str = "admm"
    denoiser: str | None = None
    policy: str | None = None
    flips: bool = False
    data: DataSettings = field(default_factory=lambda: DataSettings(crop=96))
    rules: Rules = field(default_factory=lambda: Rules(further_actions=True))
    agent: AgentSettings = field(default_factory=AgentSettings)
