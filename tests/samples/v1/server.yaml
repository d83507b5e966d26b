version: 1
cameras: {front: image}
image_size: [224, 224]
prompt_key: instruction
state_key: state
state: tool
extra: {unnorm_key: bridge_orig}
action_space: tool_steps
rate: 5
scale: [0.05, 0.05, 0.05, 0.5, 0.5, 0.5]
gripper: [1, -1]
timeout: 20
