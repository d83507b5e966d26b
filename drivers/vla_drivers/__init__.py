"""Robots, cameras and clocks, the rig that describes them, and the gated arm."""
