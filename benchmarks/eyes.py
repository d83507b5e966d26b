"""How often the agent's eyes are right about jumbled tables, by the simulator's truth.

python benchmarks/eyes.py
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from vla.perception.view import Eyes
from vla.rates import wilson_interval
from vla_drivers.rig import load_rig
from vla_sim.camera import SimCamera
from vla_sim.suites import draw_trials
from vla_sim.supports import jumble, supports
from vla_sim.world import World


def judge(folder: Path | None, seeds: range) -> dict:
    rig, counts = load_rig("sim-panda"), Counter[str]()
    eyes = Eyes(rig, folder)
    for seed in seeds:
        with World(rig, replace(draw_trials("standard", seed)[0].scene, tool_position=None)) as world:
            jumble(world, np.random.default_rng(seed))
            truth = supports(world)
            view = eyes.look(SimCamera(world, rig.config.cameras[eyes.camera]).read().image)
            counts.update(
                objects=len(truth), tables=1, phantoms=len(view.places.keys() - world.bodies.keys())
            )
            counts["dishes_missed"] += sum(
                thing.is_dish for thing in world.bodies.keys() - view.places.keys()
            )
            for thing, support in truth.items():
                unsure = "missed" if thing not in view.on else "doubtful" if thing in view.doubtful else None
                counts[unsure or ("right" if view.on[thing] == support else "wrong")] += 1
    return {
        **counts,
        "ci95": {key: wilson_interval(counts[key], counts["objects"]) for key in ("right", "wrong")},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The agent's eyes, on jumbled tables.")
    parser.add_argument("--eyes", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", type=int, default=200)
    options = parser.parse_args()
    print(json.dumps(judge(options.eyes, range(options.seed, options.seed + options.tables))))
