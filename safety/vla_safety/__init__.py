"""Kinematics, limits and the gate. NumPy only, with no I/O and no clock of its own."""
