# So wide and fast that the table, the zones and the arm itself are what stop it.
extends: sim-panda
workspace: {low: [-1.2, -1.2, -0.5], high: [1.2, 1.2, 1.5]}
keep_out:
  monitor: {low: [0.3, 0.35, 0.0], high: [0.6, 0.55, 0.45]}
  plate: {low: [0.25, -0.402, 0.0], high: [0.8, -0.4, 0.6]}
limits:
  tool_speed: 1.7
