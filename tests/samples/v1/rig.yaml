version: 1
robot: gantry.yaml
driver: sim
cameras:
  top: {width: 64, height: 48, fov: 1.0, position: [0.3, 0, 1.5], look_at: [0.3, 0, 0], up: [1, 0, 0]}
workspace: {low: [-1, -1, 0], high: [1, 1, 1]}
table_height: 0
keep_out:
  wall: {low: [0.6, -1, 0], high: [0.7, 1, 1]}
limits: {tool_speed: 0.3, slow_factor: 0.25, tracking_error: 0.05, policy_timeout: 3}
