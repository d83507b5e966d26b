version: 2
urdf: ../v1/gantry.urdf
tool: tip
tool_offset: [0, 0, 0.1]
home: [0, 0]
park: [-0.2, 0]
lag: 0.05
joints:
  slide: {range: [-0.5, 0.8], velocity: 0.5, acceleration: 2, jerk: 100}
  swing: {range: [-3, 3], velocity: 1, acceleration: 5, jerk: 250, sag: 0.02}
spheres:
  tip: [[0, 0, 0, 0.03]]
never_touch:
  base: [tip]
tabletop: {scale: 0.5, area: [[0.1, -0.2], [0.4, 0.2]], reach: [0.1, 0.4], opening: 0.05, fixed_finger: 0.02, closes_along: 0}
