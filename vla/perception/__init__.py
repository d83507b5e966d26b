"""What is on the table, from a camera frame alone. It needs neither torch nor the simulator."""
