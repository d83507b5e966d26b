# The UR5e's real drivers, against an emulator that starts with each run.
extends: ur5e
connection: {emulated: true}
limits: {tool_speed: 0.8}
