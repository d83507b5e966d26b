"""The action expert: one learned policy for typed skills, on any arm and for any object."""
