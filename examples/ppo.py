"""Train Stable-Baselines3's PPO on the built-in agent's task, and put it in a report: pip install stable-baselines3."""

from pathlib import Path

import gymnasium
from stable_baselines3 import PPO

import tfpnp.envs  # noqa: F401 (registers the environment)
from tfpnp.data.settings import DataSettings
from tfpnp.envs.controller import AgentController
from tfpnp.evaluation.comparison import evaluate
from tfpnp.evaluation.settings import Evaluation


def main(timesteps: int = 4096, folder: Path = Path("outputs/ppo"), **evaluation) -> PPO:
    data = DataSettings(size=48, coils=[1])
    env = gymnasium.make("tfpnp/PnP-v0", data=data, flat_action=True, relative_actions=True)
    model = PPO("MlpPolicy", env, n_steps=128, policy_kwargs={"log_std_init": -2}, seed=0, device="cpu")
    # An action's first entry stops the episode if it is positive. Start by going on, or late steps are never seen.
    model.policy.action_net.bias.data[0] = -0.2
    model.learn(timesteps)

    controller = AgentController(env, lambda observation: model.predict(observation, deterministic=True)[0])
    evaluate(Evaluation(policy=controller, data=data, **evaluation), folder)
    print(f"Report: {folder / 'report.html'}")
    return model


if __name__ == "__main__":
    main()
