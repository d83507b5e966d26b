"""How often the agent's eyes are right about jumbled tables, by the simulator's truth.

python benchmarks/eyes.py
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from vla.perception.solids import SolidEyes, object_of
from vla.perception.table import Table
from vla.rates import wilson_interval
from vla_drivers.rig import load_rig
from vla_sim.camera import SimCamera
from vla_sim.suites import draw_trials
from vla_sim.supports import jumble, supports
from vla_sim.world import World


def judge(folder: Path | None, seeds: range) -> dict:
    rig, counts = load_rig("sim-panda"), Counter[str]()
    eyes = SolidEyes(rig, folder)
    for seed in seeds:
        with World(rig, replace(draw_trials("standard", seed)[0].scene, tool_position=None)) as world:
            jumble(world, np.random.default_rng(seed))
            truth = {object_of(thing): on and object_of(on) for thing, on in supports(world).items()}
            frame = SimCamera(world, rig.config.cameras[eyes.camera]).read().image
            there = set(map(object_of, world.bodies))
            table = eyes.look(frame, rig.home, None, Table())
            counts.update(objects=len(truth), tables=1, phantoms=len(table.bounds.keys() - there))
            counts["dishes_missed"] += sum(thing.is_dish for thing in there - table.bounds.keys())
            for thing, support in truth.items():
                unsure = (
                    "missed" if thing not in table.on else "doubtful" if thing in table.doubtful else None
                )
                counts[unsure or ("right" if table.on[thing] == support else "wrong")] += 1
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
