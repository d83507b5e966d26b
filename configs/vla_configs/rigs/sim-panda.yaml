# A simulated Panda at a table. Metres, radians and seconds, in the arm's base frame.
robot: panda
driver: sim
cameras:
  front: {width: 160, height: 112, fov: 0.425, position: [1.3, 0.0, 0.97], look_at: [0.5, 0.0, 0.02]}
  wrist: {width: 64, height: 64, fov: 1.45, link: hand, position: [0.065, 0.0, 0.03], look_at: [0.026, 0.0, 0.13], up: [1, 0, 0]}
workspace: {low: [0.2, -0.45, 0.0], high: [0.78, 0.45, 0.65]}
table_height: 0.0
keep_out: {}
limits:
  tool_speed: 0.8
