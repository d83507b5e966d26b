version: 1
things:
  - {name: red block, x: 0.45, y: -0.15, yaw: 0.4}
  - {name: red ball, x: 0.6, y: -0.1}
  - {name: blue bowl, x: 0.5, y: 0.15}
