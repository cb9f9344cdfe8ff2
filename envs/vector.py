"""Many episodes at once, as Gymnasium's vector environment."""

from pathlib import Path
from typing import Any

import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from tfpnp.data.dataset import Dataset, evaluation_sets, training_sets
from tfpnp.data.modality import Modality, make_modality
from tfpnp.data.settings import DataSettings
from tfpnp.denoisers import Denoiser
from tfpnp.envs import spaces
from tfpnp.envs.compiling import Compiler
from tfpnp.envs.pool import Pool, Report
from tfpnp.envs.slots import Slots
from tfpnp.envs.task import Task
from tfpnp.errors import require
from tfpnp.hardware import choose_device, download
from tfpnp.solvers import Solver, make_solver
from tfpnp.tuning.rules import Rules

AUTORESET_MODES = {"torch": AutoresetMode.SAME_STEP, "numpy": AutoresetMode.NEXT_STEP}


class PnPVectorEnv(VectorEnv):
    """A batch of reconstructions whose parameters and stop an agent chooses. See docs/environment.md.

    Args:
        num_envs: How many episodes run at once.
        modality: What is measured: a name, `module:Class` or an object.
        solver: A name or an object.
        denoiser: A name, a file or an object; by default the shipped U-Net.
        data: The images, and the conditions under which they are measured.
        split: Which images to draw from: `train`, `validation` or `test`. Only the first are varied and cropped.
        flat_action: One Box whose first entry stops the episode if it is positive, in place of a Dict.
        relative_actions: 0 stands for each parameter's default, not for the middle of its range.
        arrays: `torch` gives tensors on the device, and resets an episode within the step that ends it. `numpy` gives
            arrays and resets it in the next step, as Gymnasium's wrappers expect.
        autoreset: If false, an episode stays as it ended until `reset`.
        max_episode_steps: Episodes are truncated after this many steps. Unlike `max_steps`, it is not observed.
        device: By default CUDA where there is one.
        compile: Fuse the transition's kernels with torch.compile.
        cuda_graphs: Replay the transition as a CUDA graph.
        render_mode: Only None.
        **rules: The fields of `Rules`.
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
        arrays: str = "torch",
        autoreset: bool = True,
        max_episode_steps: int | None = None,
        device: str | torch.device | None = None,
        compile: bool = False,
        cuda_graphs: bool = False,
        render_mode: None = None,
        **rules: Any,
    ) -> None:
        require(num_envs >= 1, f"num_envs must be at least 1, but is {num_envs}")
        require(arrays in AUTORESET_MODES, f"unknown arrays {arrays!r}; choose from: {', '.join(AUTORESET_MODES)}")
        require(render_mode is None, f"the environment does not render, but render_mode is {render_mode!r}")
        self.num_envs = num_envs
        self.arrays = arrays
        self.max_episode_steps = max_episode_steps
        self.autoreset_mode = AUTORESET_MODES[arrays] if autoreset else AutoresetMode.DISABLED
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.device = choose_device(device)

        compiler = Compiler(compile, cuda_graphs)
        compiler.check(self.device)
        self.task = Task(make_solver(solver, denoiser), Rules(**rules), compiler)
        modality = make_modality(modality, data).suited_to(self.task.solver.needs_conditions)
        self.dataset, self.seen = _split(modality, split)
        self.encoding = spaces.ActionEncoding(self.task.actions, flat_action, relative_actions)
        self.single_observation_space = spaces.observation_space(self.task)
        self.single_action_space = self.encoding.space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        pool = Pool(self.task, self.dataset, self.device, num_envs=num_envs, training=split == "train")
        self._slots = Slots(self.task, self.encoding, pool, num_envs)
        self._over = torch.ones(num_envs, dtype=torch.bool, device=self.device)
        self._has_begun = False

    @torch.no_grad()
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin new episodes: all, or those at which options["reset_mask"] is true."""
        super().reset(seed=seed)
        if seed is not None:
            self._slots.pool.clear()
        chosen = torch.ones_like(self._over)
        if options and "reset_mask" in options:
            chosen = torch.as_tensor(options["reset_mask"], device=self.device)
            fits = chosen.dtype == torch.bool and chosen.shape == self._over.shape
            require(fits, f"reset_mask must be {self.num_envs} booleans, but is {chosen.dtype} {tuple(chosen.shape)}")
            require(self._has_begun or chosen.all(), "the first reset() must begin every episode")
        self._restart(chosen)
        self._has_begun = True
        return self._exported(self._slots.report)

    @torch.no_grad()
    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Stop or advance each episode, and replace those that are due for it."""
        require(self._has_begun, "call reset() before step()")
        stop, parameters = self.encoding.unpack(actions, self.num_envs, self.device)
        was_over = self._over
        rewards, ended = self._slots.step(parameters, running=~(was_over | stop))
        terminated = ended | (stop & ~was_over)
        truncated = self._out_of_time() & ~terminated
        self._over = was_over | terminated | truncated

        final = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            final["final_obs"], final["final_info"] = self._exported(self._slots.report)
            final |= {f"_{key}": self._over.clone() for key in final}
            self._restart(self._over)
        elif self.autoreset_mode is AutoresetMode.NEXT_STEP:
            truncated = truncated & ~was_over
            self._restart(was_over)
        else:
            terminated = self._over & ~truncated
        observation, info, *outcome = self._exported(self._slots.report, rewards, terminated, truncated)
        return observation, *outcome, info | final

    def _restart(self, chosen: Tensor) -> None:
        self._slots.refill(chosen, self.np_random)
        self._over = self._over & ~chosen

    def _out_of_time(self) -> Tensor:
        if self.max_episode_steps is None:
            return torch.zeros_like(self._over)
        return self._slots.report.iterations >= self.max_episode_steps * self.task.rules.iterations_per_step

    def _exported(self, report: Report, *others: Tensor) -> tuple[Any, ...]:
        """The observation, the info and the other tensors, as arrays of the user's kind that the user may change."""
        everywhere = torch.ones_like(self._over)
        tensors = [report.observation, report.psnr, report.iterations, everywhere, everywhere, *others]
        arrays: list[Any] = download(tensors) if self.arrays == "numpy" else [tensor.clone() for tensor in tensors]
        info = dict(zip(("psnr", "iterations", "_psnr", "_iterations"), arrays[1:5], strict=True))
        return arrays[0], info, *arrays[5:]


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
