"""Run by LeRobot's Python for `beside_lerobot.py`: reads a policy's name, and answers with one timing."""

import json
import os
import sys
import time
from collections.abc import Callable

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

STATE = "observation.state"


def build(kind: str, setup: dict, dtype: torch.dtype | None = None) -> tuple[Callable[[], object], int]:
    """One decision of an untrained policy of LeRobot's default size, and its parameter count."""
    shapes = {f"observation.images.{name}": (3, *size) for name, size in setup["cameras"].items()}
    inputs = {key: PolicyFeature(FeatureType.VISUAL, shape) for key, shape in shapes.items()}
    config = make_policy_config(
        kind,
        input_features=inputs | {STATE: PolicyFeature(FeatureType.STATE, (8,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (8,))},
        device="cpu",
        **({"pretrained_backbone_weights": None} if kind == "act" else {}),
    )
    policy = get_policy_class(kind)(config).eval()
    if dtype:
        policy.model.vlm_with_expert.to(dtype)
    sizes = dict.fromkeys(shapes, (3, 1, 1)) | {STATE: (8,), "action": (8,)}
    stats = {key: {"mean": torch.zeros(size), "std": torch.ones(size)} for key, size in sizes.items()}
    before, after = make_pre_post_processors(config, dataset_stats=stats)
    seen = {key: torch.rand(1, *shape) for key, shape in shapes.items()}
    seen |= {STATE: torch.zeros(1, 8), "task": setup["instruction"]}
    count = sum(parameter.numel() for parameter in policy.parameters())
    return lambda: after(policy.predict_action_chunk(before(dict(seen)))), count


def main() -> None:
    replies, setup = os.fdopen(os.dup(1), "w", buffering=1), json.loads(sys.argv[1])
    os.dup2(2, 1)  # LeRobot prints as it builds
    torch.set_num_threads(1)
    built = {"act": build("act", setup), "smolvla": build("smolvla", setup, torch.float32)}
    if torch.cpu._is_avx512_bf16_supported():  # as its checkpoint loads; on other CPUs that is slower
        built["smolvla_bf16"] = build("smolvla", setup, torch.bfloat16)
    print(json.dumps({name: count for name, (_, count) in built.items()}), file=replies)
    for line in sys.stdin:
        with torch.inference_mode():
            started = time.perf_counter()
            built[line.strip()][0]()
            print(time.perf_counter() - started, file=replies)


if __name__ == "__main__":
    main()
