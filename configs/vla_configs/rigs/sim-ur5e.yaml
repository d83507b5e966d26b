# A simulated UR5e at the Panda's table.
extends: sim-panda
robot: ur5e
