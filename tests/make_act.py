"""Run by LeRobot's Python: saves a small untrained ACT, and prints what LeRobot itself does with it."""

import json
import sys

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

IMAGE, STATE = "observation.images.top", "observation.state"
config = ACTConfig(
    input_features={
        IMAGE: PolicyFeature(FeatureType.VISUAL, (3, 64, 64)),
        STATE: PolicyFeature(FeatureType.STATE, (6,)),
    },
    output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
    chunk_size=10,
    n_action_steps=4,
    dim_model=64,
    dim_feedforward=64,
    pretrained_backbone_weights=None,
    device="cpu",
)
shapes = {IMAGE: (3, 1, 1), STATE: (6,), "action": (6,)}
stats = {
    key: {"mean": torch.full(shape, 0.5), "std": torch.full(shape, 20.0)} for key, shape in shapes.items()
}
policy, (before, after) = ACTPolicy(config).eval(), make_pre_post_processors(config, dataset_stats=stats)
for part in (policy, before, after):
    part.save_pretrained(sys.argv[1])
seen = before({IMAGE: torch.full((1, 3, 64, 64), 0.2), STATE: torch.arange(6.0)[None]})
print(json.dumps([after(policy.select_action(seen))[0].tolist() for _ in range(4)]))
