"""The settings of the agent and of its training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from tfpnp.data.settings import DataSettings, Reward
from tfpnp.errors import require
from tfpnp.training.settings import RunSettings
from tfpnp.tuning.rules import Rules


class Gradient(StrEnum):
    """How π₂ learns the parameters."""

    model_based = "model_based"
    """By differentiating the return through the solver."""
    model_free = "model_free"
    """From the returns of noisy actions."""


class Sizes(NamedTuple):
    """What these settings are where the user leaves them unset."""

    steps: int
    episodes: int
    batch_size: int
    buffer_size: int
    learning_rate: float = 2e-3
    pull: float = 0.02


SIZE_NAMES = Sizes._fields
# The model-free gradient standardises its advantages within a batch, so it needs a larger one. A GPU takes about as
# long for a large batch as for a small one.
CPU_SIZES = {
    Gradient.model_based: Sizes(steps=180, episodes=4, batch_size=4, buffer_size=64),
    Gradient.model_free: Sizes(steps=180, episodes=8, batch_size=8, buffer_size=128),
}
GPU_SIZES = {
    Gradient.model_based: Sizes(steps=48, episodes=24, batch_size=24, buffer_size=384),
    Gradient.model_free: Sizes(steps=72, episodes=32, batch_size=32, buffer_size=512),
}
# A gradient that spans whole episodes needs no buffer to reach late states, and bears larger steps.
CPU_WHOLE_EPISODE_SIZES = Sizes(steps=56, episodes=4, batch_size=4, buffer_size=0, learning_rate=4e-3, pull=0.002)
FINE_TUNING_RATE = 5e-4  # Larger steps first undo what a policy knows.
MODEL_FREE_EXPLORATION = 0.08
_MAY_BE_ZERO = ("exploration", "temperature", "pull", "buffer_size", "denoiser_learning_rate")


@dataclass
class AgentSettings:
    """How the agent learns. Sizes and rates that are None follow the device, as docs/training.md lists."""

    gradient: Gradient | None = None
    """How the parameters are learned. By default model-based, or model-free if the denoiser has no gradient."""
    stops: bool = True
    """Whether stopping is learned. If not, episodes run to the step limit."""
    width: int = 128
    """Of the networks' hidden layers."""
    window: int | None = None
    """The horizon: the steps that one gradient spans before the critic takes over. None spans the whole episode."""
    episodes: int | None = None
    """New episodes in each round of training, where there is a state buffer."""
    updates: int = 3
    """Gradient steps in each round."""
    batch_size: int | None = None
    """States drawn from the state buffer for each gradient step."""
    buffer_size: int | None = None
    """States that the buffer holds. With 0, each gradient step plays `batch_size` new episodes instead."""
    replays: int = 6
    """Updates of the critic and of π₁ for each gradient step. They use stored transitions, not the solver."""
    replay_size: int = 2048
    """Transitions that are stored."""
    replay_batch_size: int = 128
    """Transitions drawn for each of those updates."""
    discount: float = 1.0
    """γ, by which each later reward counts less."""
    exploration: float | None = None
    """The deviation of the noise on π₂'s offsets in training. By default 0, or 0.08 for the model-free gradient."""
    temperature: float = 0.01
    """The weight of π₁'s entropy in dB. Keep it well under the step penalty."""
    pull: float | None = None
    """The weight in dB of an L2 penalty on the offsets from the defaults. It keeps actions off their flat ends."""
    sample_gradient_limit: float = 10.0
    """The largest norm of one sample's action gradient."""
    learning_rate: float | None = None
    """Of π₂."""
    stop_learning_rate: float = 1e-3
    """Of π₁."""
    critic_learning_rate: float = 2e-3
    """Of the critic."""
    target_rate: float = 0.1
    """β: how far the target critic moves towards the critic in each update."""
    denoiser_learning_rate: float = 0.0
    """Above 0, the denoiser is fine-tuned through the solver too, and saved in the policy."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None or name in ("gradient", "stops"):
                continue
            if name in _MAY_BE_ZERO:
                require(value >= 0, f"agent.{name} must not be negative, but is {value}")
            else:
                require(value > 0, f"agent.{name} must be positive, but is {value}")
        require(max(self.discount, self.target_rate) <= 1, "agent.discount and agent.target_rate must be at most 1")
        require(self.width >= 4, f"agent.width must be at least 4, but is {self.width}")
        if self.gradient is not None:
            self.gradient = Gradient(self.gradient)

    def gradient_for(self, *, differentiable: bool) -> Gradient:
        """The estimator for a denoiser that has a gradient or not. Raises InputError if the settings contradict it."""
        gradient = self.gradient or (Gradient.model_based if differentiable else Gradient.model_free)
        if gradient is Gradient.model_based:
            require(differentiable, "the denoiser has no gradient; leave agent.gradient unset, or make it model_free")
        else:
            require(self.exploration != 0, "the model-free gradient needs agent.exploration above 0")
            require(not self.denoiser_learning_rate, "fine-tuning the denoiser needs agent.gradient=model_based")
        return gradient

    def sizes_for(self, gradient: Gradient, *, accelerator: bool, fine_tuning: bool) -> dict[str, Any]:
        """What `PolicyTraining.completed` fills in under that estimator."""
        if accelerator:
            sizes = GPU_SIZES[gradient]
        elif gradient is Gradient.model_based and not (self.window or self.buffer_size):
            sizes = CPU_WHOLE_EPISODE_SIZES
        else:
            sizes = CPU_SIZES[gradient]
        if fine_tuning:
            sizes = sizes._replace(learning_rate=FINE_TUNING_RATE)
        return sizes._asdict()

    def exploration_for(self, gradient: Gradient) -> float:
        """The deviation of the action noise under that estimator."""
        if self.exploration is not None:
            return self.exploration
        return MODEL_FREE_EXPLORATION if gradient is Gradient.model_free else 0.0


@dataclass
class PolicyTraining(RunSettings):
    """A run that trains a policy."""

    steps: int | None = None  # type: ignore[assignment]
    """Gradient steps. By default 56 on a CPU, and fewer on a GPU."""
    validate_every: int = 28
    """Steps in an epoch, which ends with validation and a checkpoint."""
    validation_cases: int = 6
    """How many fixed problems each validation scores."""
    modality: str = "mri"
    """What is measured: a name, or `module:Class`."""
    reward: Reward = Reward.psnr
    """What is maximised: `psnr`, or `held_out`, which needs no true images."""
    solver: str = "admm"
    """A name, or `module:Class`."""
    denoiser: str | None = None
    """A name, a file or `module:name`. By default that of the policy to fine-tune, or as docs/training.md says."""
    policy: str | None = None
    """A file or run folder to fine-tune, or `shipped`, or `new`.

    By default, training on raw scans starts from the shipped policy where that fits the run, and any other is new.
    """
    flips: bool = False
    """Whether `admm` flips the image between iterations. It does anyway if the denoiser's own policy does."""
    compile: bool = False
    """Fuse the kernels of the transition and of the losses with torch.compile."""
    cuda_graphs: bool = False
    """Replay them as CUDA graphs."""
    data: DataSettings = field(default_factory=lambda: DataSettings(crop=48))
    """The images, and the conditions under which they are measured."""
    rules: Rules = field(default_factory=lambda: Rules(max_steps=9, step_penalty=0.03, further_actions=True))
    """Of an episode."""
    agent: AgentSettings = field(default_factory=AgentSettings)
    """How the agent learns."""

    def completed(self, sizes: Mapping[str, Any]) -> Self:
        """A copy in which the sizes that were left unset are these. What the user has set never changes."""
        return replace(self, **_unset(self, sizes), agent=replace(self.agent, **_unset(self.agent, sizes)))


def _unset(settings: object, sizes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: sizes[name] for name, value in vars(settings).items() if value is None and name in sizes}
