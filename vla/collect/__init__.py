"""Records simulated demonstrations, play and corrections as datasets."""
