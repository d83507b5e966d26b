# openpi's server. Its keys and its actions depend on the policy that it serves.
cameras: {front: observation/image, wrist: observation/wrist_image}
prompt_key: prompt
state_key: observation/state
commanded_key: observation/commanded
action_space: tool_steps
rate: 10
