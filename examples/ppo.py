"""Train Stable-Baselines3's PPO on the environment, unchanged: pip install stable-baselines3."""

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import tfpnp.envs  # noqa: F401 (registers the environment)
from tfpnp.data.settings import DataSettings


def main(timesteps: int = 4096) -> PPO:
    data = DataSettings(size=48, coils=[1])
    env = Monitor(gymnasium.make("tfpnp/PnP-v0", solver="admm", flat_action=True, data=data))
    model = PPO("MlpPolicy", env, n_steps=128, seed=0, device="cpu").learn(timesteps)
    mean, _ = evaluate_policy(model, env)
    print(f"Mean return: {mean:.2f} dB")
    return model


if __name__ == "__main__":
    main()
