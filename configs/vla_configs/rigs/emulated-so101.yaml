# The SO-101's real drivers, against an emulator that starts with each run.
extends: so101
connection: {emulated: true}
