"""Many episodes at once, on torch tensors."""

from pathlib import Path
from typing import Any

import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from tfpnp import batches
from tfpnp.data.dataset import Dataset, evaluation_sets, training_sets
from tfpnp.data.modality import Modality, make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import Denoiser
from tfpnp.envs import spaces
from tfpnp.envs.task import Episodes, Task
from tfpnp.errors import require
from tfpnp.hardware import choose_device
from tfpnp.solvers import Solver, make_solver
from tfpnp.tuning.rules import Rules


class PnPVectorEnv(VectorEnv):
    """Observations, rewards, flags and infos are tensors on the device. See docs/environment.md.

    An episode that ends is replaced within the same step, and its last observation is in info["final_obs"].
    With autoreset=False it stays as it ended until `reset`. Further keywords are those of `Rules`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        modality: str | Modality = "mri",
        solver: str | Solver = "admm",
        denoiser: str | Path | Denoiser | None = None,
        data: DataSettings | None = None,
        split: str = "train",
        flat_action: bool = False,
        relative_actions: bool = False,
        autoreset: bool = True,
        device: str | torch.device | None = None,
        **rules: Any,
    ) -> None:
        self.task = Task(make_solver(solver, denoiser), Rules(**rules))
        modality = make_modality(modality, data).suited_to(self.task.solver.needs_conditions)
        self.dataset, self.seen = _split(modality, split)
        self.training = split == "train"
        self.encoding = spaces.ActionEncoding(self.task.actions, flat_action, relative_actions)
        self.num_envs = num_envs
        self.autoreset = autoreset
        self.device = choose_device(device)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP if autoreset else AutoresetMode.DISABLED}
        self.single_observation_space = spaces.observation_space(self.task)
        self.single_action_space = self.encoding.space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._episodes: dict[int, Episodes] = {}
        self._observation = torch.zeros(num_envs, *self.single_observation_space.shape, device=self.device)
        self._psnr = torch.zeros(num_envs, device=self.device)
        self._iterations = torch.zeros(num_envs, dtype=torch.long, device=self.device)
        self._ended = torch.ones(num_envs, dtype=torch.bool, device=self.device)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Tensor, dict[str, Any]]:
        """Begin new episodes: all, or those of options["reset_mask"]."""
        super().reset(seed=seed)
        chosen = (options or {}).get("reset_mask", [True] * self.num_envs)
        self._restart(torch.as_tensor(chosen, device=self.device))
        return self._observation.clone(), self._info()

    @torch.no_grad()
    def step(self, actions: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        require(self._episodes, "call reset() before step()")
        stop, parameters = self.encoding.unpack(actions, self.num_envs, self.device)
        self._ended |= stop
        reward = torch.zeros(self.num_envs, device=self.device)
        running = (~self._ended).nonzero()[:, 0].tolist()
        for group in batches.group_by_layout([self._episodes[slot] for slot in running]):
            slots = [running[position] for position in group]
            before = batches.join([self._episodes[slot] for slot in slots])
            action = self.encoding.absolute(parameters[slots], before.progress.problem)
            after, reward[slots], self._ended[slots] = self.task.transition(before, action)
            self._store(slots, after)

        terminated, info = self._ended.clone(), self._info()
        if self.autoreset:
            final = {"final_obs": self._observation.clone(), "final_info": info}
            self._restart(terminated)
            info = self._info() | final | {f"_{key}": terminated.clone() for key in final}
        return self._observation.clone(), reward, terminated, torch.zeros_like(terminated), info

    def _restart(self, chosen: Tensor) -> None:
        for slot in chosen.nonzero()[:, 0].tolist():
            example = self.dataset.draw(self.np_random, training=self.training)
            self._store([slot], self.task.begin(batches.to_device(example, self.device)))
        self._ended &= ~chosen

    def _store(self, slots: list[int], episodes: Episodes) -> None:
        self._episodes.update(zip(slots, batches.split(episodes, len(slots)), strict=True))
        self._observation[slots], self._psnr[slots] = self.task.observe(episodes), self.task.psnr(episodes)
        self._iterations[slots] = episodes.progress.iterations

    def _info(self) -> dict[str, Any]:
        info = {"psnr": self._psnr.clone(), "iterations": self._iterations.clone()}
        return info | {f"_{key}": torch.ones_like(self._ended) for key in info}


def _split(modality: Modality, split: str) -> tuple[Dataset, frozenset[str]]:
    """That part of the data, and the fingerprints of the files for training and validation."""
    require(split in ("train", "validation", "test"), f"unknown split {split!r}; choose from: train, validation, test")
    train, validation = training_sets(modality=modality)
    seen = frozenset(train.fingerprints | validation.fingerprints)
    if split != "test":
        return train if split == "train" else validation, seen
    test, _ = evaluation_sets(seen=seen, modality=modality)
    require(not test.fingerprints & seen, "every file of data.path is trained on, so none is left to test on")
    return test, seen
