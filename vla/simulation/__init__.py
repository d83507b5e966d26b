"""The controller on the simulated rig: single runs, evaluation and demonstrations."""
