version: 1
urdf: gantry.urdf
tool: tip
home: [0, 0]
park: [-0.2, 0]
joints:
  slide: {range: [-0.5, 0.8], velocity: 0.5, acceleration: 2, jerk: 100}
  swing: {range: [-3, 3], velocity: 1, acceleration: 5, jerk: 250}
spheres:
  tip: [[0, 0, 0, 0.03]]
never_touch:
  base: [tip]
