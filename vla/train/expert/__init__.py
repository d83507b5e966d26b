"""Trains the action expert: its sight on generated shapes, and its motion on arms that lag and sag."""
