"""Fits a world model to one policy."""
