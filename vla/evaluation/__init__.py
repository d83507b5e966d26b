"""Scores, times and films the controller in simulation."""
