# A real UR5e. Extend it with your own `connection`; see docs/hardware.md.
extends: sim-ur5e
driver: ur5e
limits:
  tool_speed: 0.25
  tracking_error: 0.2  # servoJ follows some 40 ms behind
