"""PyBullet as one more driver. Importing this package registers the Gymnasium environment."""

import gymnasium

gymnasium.register("VlaPickPlace-v0", entry_point="vla_sim.env:PickPlaceEnv")
