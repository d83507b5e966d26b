version: 1
objects:
  - {name: eraser, file: eraser.obj, scale: 0.001, mass: 0.02}
  - {name: crate, file: eraser.obj, scale: 0.005, role: obstacle}
