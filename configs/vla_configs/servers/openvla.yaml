# OpenVLA's server: one image in, one action out. It ignores the other keys, which `vla serve` uses.
cameras: {front: image, wrist: wrist_image}
prompt_key: instruction
state_key: state
commanded_key: commanded
action_space: tool_steps
rate: 10
