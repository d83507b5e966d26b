# A real SO-101. Extend it with your own `connection`; see docs/so101.md.
extends: sim-so101
driver: so101
