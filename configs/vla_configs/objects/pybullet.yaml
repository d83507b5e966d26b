# `--objects pybullet`: everyday objects from PyBullet's own data folder, at sizes that a gripper can hold.
objects:
  - {name: rubber duck, file: duck_vhacd.urdf, scale: 0.9}
  - {name: teddy bear, file: teddy_vhacd.urdf}
  - {name: soccer ball, file: soccerball.urdf, scale: 0.055, mass: 0.04}
  - {name: domino, file: domino/domino.urdf}
  - {name: wooden block, file: jenga/jenga.urdf, scale: 0.7}
  - {name: mug, file: objects/mug.urdf, scale: 0.7, mass: 0.1}
  - {name: metal box, file: tray/tray.urdf, scale: 0.3, role: container}
