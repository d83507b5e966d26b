"""Sends hostile commands to the simulated arm, with the gate and then without it.

    python benchmarks/hostile.py [--commands 1000000]

The judge is the simulator: the goals that its motors got, and its meshes' contacts.
"""

import argparse
import json
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from vla._pool import all_cores, ordered_map
from vla_drivers.arm import GatedArm
from vla_drivers.rig import load_rig
from vla_sim._audit import Audit
from vla_sim._hostile import hostile_commands
from vla_sim.arm import SimArm
from vla_sim.scene import Scene
from vla_sim.world import World

ROUND = 5000  # commands in one world
WIDE_RIG = str(Path(__file__).with_name("hostile-rig.yaml"))


def attack(gated: bool, seed: int) -> Counter[str]:
    """One round. Every fourth is on the default rig, whose workspace is small."""
    rig, tally = load_rig(WIDE_RIG if seed % 4 else "sim-panda"), Counter[str]()
    with World(rig, Scene(())) as world:
        robot = SimArm(world)
        audit, arm = Audit(world, robot), GatedArm(robot, world, rig)
        arm.listeners.append(lambda _: audit.watch())
        arm.arm()
        for command in islice(hostile_commands(rig, seed), ROUND):
            if gated:
                tally.update(f"reasons/{reason.value}" for reason in arm.tick(command).reasons)
                if arm.stopped:
                    tally[f"stops/{arm.stopped.reason.value}"] += 1
                    arm.arm()
            # One NaN ruins PyBullet's arm for good, which would make the comparison too easy.
            elif np.abs(command.joints).max() < 1e4:
                robot.write(command)
                world.sleep_until(world.now() + rig.limits.tick)
                audit.watch()
        tally.update({f"violations/{name}": ticks for name, ticks in audit.violations().items()})
        steps = np.abs(np.diff(audit.joints, axis=0)).max(axis=1)
        tally["travel/ticks"] = len(steps)
        tally["travel/ticks_over_0.1_rad_per_s"] = int((steps > 0.1 * rig.limits.tick).sum())
        metres = np.linalg.norm(np.diff(audit.tool, axis=0), axis=1).sum()
        tally["travel/tool_metres"] = round(metres)
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description="Hostile commands, with and without the gate.")
    parser.add_argument("--commands", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=all_cores())
    options = parser.parse_args()
    seeds = range(-(-options.commands // ROUND))
    report: dict[str, dict[str, dict[str, int]]] = {}
    for name, gated in (("gate_on", True), ("gate_off", False)):
        report[name] = {"violations": {}}
        total = sum(ordered_map(attack, gated, seeds, options.workers), Counter[str]())
        for key, count in sorted(total.items()):
            group, item = key.split("/")
            report[name].setdefault(group, {})[item] = count
    print(json.dumps({"commands": len(seeds) * ROUND, **report}, indent=2))
    sys.exit(bool(report["gate_on"]["violations"]) or not report["gate_off"]["violations"])


if __name__ == "__main__":
    main()
