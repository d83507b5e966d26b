"""An operator at a rig: controls, recording, and what there is to see."""
