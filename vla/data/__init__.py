"""LeRobot datasets: v3.0 is written, and v3.0 and v2.1 are read."""
