"""Tuning a solver as a Gymnasium environment. Importing this registers `tfpnp/PnP-v0`."""

import gymnasium

gymnasium.register(
    "tfpnp/PnP-v0", entry_point="tfpnp.envs.single:PnPEnv", vector_entry_point="tfpnp.envs.vector:PnPVectorEnv"
)
