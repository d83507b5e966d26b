version: 1
units: degrees
rate: 30
cameras: {front: top}
open_loop_steps: 20
task_seconds: 12
timeout: 5
first_timeout: 60
