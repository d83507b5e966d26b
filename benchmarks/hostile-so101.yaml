# A workspace that is never in the way, so that the table, the zones and the arm itself are what stop it.
extends: so101
workspace: {low: [-1, -1, -1], high: [1, 1, 1]}
keep_out:
  box: {low: [0.1, 0.16, 0.0], high: [0.3, 0.3, 0.2]}
  plate: {low: [0.05, -0.152, 0.0], high: [0.4, -0.15, 0.35]}
limits: {tool_speed: 0.45, clearance: 0.002}
