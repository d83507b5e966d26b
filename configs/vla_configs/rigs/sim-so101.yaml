# A simulated SO-101 at a table, with things half the Panda's size. It is exact, so its limits are looser.
extends: so101
driver: sim
limits:
  tool_speed: 0.45
  clearance: 0.002
