# A real UR5e, with the default limits. Extend it with your own `connection`; see docs/hardware.md.
robot: ur5e
driver: ur5e
cameras:
  front: {width: 160, height: 112, fov: 0.425, position: [1.3, 0.0, 0.97], look_at: [0.5, 0.0, 0.02]}
  wrist: {width: 64, height: 64, fov: 1.45, link: hand, position: [0.065, 0.0, 0.03], look_at: [0.026, 0.0, 0.13], up: [1, 0, 0]}
workspace: {low: [0.2, -0.45, 0.0], high: [0.78, 0.45, 0.65]}
table_height: 0.0
keep_out: {}
