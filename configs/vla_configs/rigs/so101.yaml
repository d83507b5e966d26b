# A real SO-101, with the default limits. Extend it with your own `connection`; see docs/so101.md.
robot: so101
driver: so101
cameras:
  front: {width: 160, height: 112, fov: 0.425, position: [0.63, 0.0, 0.56], look_at: [0.225, 0.0, 0.01]}
  wrist: {width: 64, height: 64, fov: 1.45, link: tool, position: [0.0, 0.038, -0.045], look_at: [0.0, 0.013, 0.014], up: [0, 1, 0]}
workspace: {low: [0.06, -0.26, 0.0], high: [0.36, 0.26, 0.35]}
table_height: 0.0
keep_out: {}
