"""Running, checking and calibrating a real arm."""
