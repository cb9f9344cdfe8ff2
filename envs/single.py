"""One episode at a time, on NumPy arrays."""

from typing import Any

import gymnasium
import numpy as np

from tfpnp.envs.vector import PnPVectorEnv


class PnPEnv(gymnasium.Env):
    """A vector environment of one, for libraries that expect a plain Env. It takes the same keywords."""

    def __init__(self, *, render_mode: None = None, **settings: Any) -> None:
        self.render_mode = render_mode
        self.vector = PnPVectorEnv(1, arrays="numpy", autoreset=False, render_mode=render_mode, **settings)
        self.observation_space = self.vector.single_observation_space
        self.action_space = self.vector.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self.vector.reset(seed=seed)
        return observation[0], _first(info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.vector.step(action)
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), _first(info)


def _first(info: dict[str, Any]) -> dict[str, Any]:
    return {key: value.item() for key, value in info.items() if not key.startswith("_")}
