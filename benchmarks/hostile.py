"""Sends hostile commands to a simulated arm, with the gate and then without it.

    python benchmarks/hostile.py [--commands 1000000] [--robot so101 [--meshes URDF]] [--log FILE]

The judge is the simulator: the goals that its motors got, and its meshes' contacts. With `--meshes`,
a second arm of that URDF's shapes takes each measured pose, and its contacts count too. In every third
round the gripper stays closed on a weightless rod, 40 cm long for a full-sized arm, which is judged as well.
By default the commands are shared among all arms. With `--log`, each round is a line of that file, and
the same command resumes; delete it when the gate changes.
"""

import argparse
import json
import math
import os
import sys
from collections import Counter
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _resumable import resumed

from vla.pool import all_cores
from vla_drivers.arm import GatedArm
from vla_drivers.rig import load_rig
from vla_safety.limits import Held
from vla_safety.poses import pose
from vla_safety.types import Command
from vla_sim._hostile import hostile_commands
from vla_sim._shadow import mesh_contacts
from vla_sim.arm import SimArm
from vla_sim.audit import Audit
from vla_sim.scene import Scene
from vla_sim.world import World

ROUND = 5000  # commands in one world
ROBOTS = "panda", "so101", "ur5e", "xarm"


class Attack(NamedTuple):
    robot: str
    meshes: Path | None
    gated: bool


def attack(job: Attack, seed: int) -> Counter[str]:
    """One round. Every fourth is on the default rig, whose workspace is small."""
    wide = Path(__file__).with_name(f"hostile-{job.robot}.yaml")
    rig, tally, grippers = load_rig(str(wide) if seed % 4 else f"sim-{job.robot}"), Counter[str](), []
    with World(rig, Scene(())) as world:
        robot = SimArm(world)
        audit, arm = Audit(world, robot), GatedArm(robot, world, rig)

        def watch(_: object = None) -> None:
            audit.watch()
            grippers.append(world.finger_position(robot.read().gripper) if job.meshes else 0.0)

        arm.listeners.append(watch)
        arm.arm()
        commands = islice(hostile_commands(rig, seed), ROUND)
        if holding := seed % 3 == 1:
            across = pose((0, 0, 0), (0, 0, rig.robot.tabletop.closes_along))
            rod = rig.robot.tabletop.scale * np.array([0.02, 0.4, 0.02])
            arm.carry(Held.box(across, rod))
            audit.imagine_held(across, rod)
        for command in (Command(each.joints, 0.0) for each in commands) if holding else commands:
            if job.gated:
                tally.update(f"reasons/{reason.value}" for reason in arm.tick(command).reasons)
                if arm.stopped:
                    tally[f"stops/{arm.stopped.reason.value}"] += 1
                    arm.arm()
            # One NaN ruins PyBullet's arm for good, which would make the comparison too easy.
            elif np.abs(command.joints).max() < 1e4:
                robot.write(command)
                world.sleep_until(world.now() + rig.limits.tick)
                watch()
        violations = audit.violations()
    if job.meshes:
        touched = mesh_contacts(job.meshes, np.column_stack([audit.joints, grippers]), rig.space)
        violations |= {f"{name}_by_meshes": ticks for name, ticks in touched.items()}
    tally.update({f"violations/{name}": ticks for name, ticks in violations.items()})
    steps = np.abs(np.diff(audit.joints, axis=0)).max(axis=1)
    tally["travel/ticks"], tally["travel/ticks_holding_a_rod"] = len(steps), holding * len(steps)
    tally["travel/ticks_over_0.1_rad_per_s"] = int((steps > 0.1 * rig.limits.tick).sum())
    tally["travel/tool_metres"] = round(np.linalg.norm(np.diff(audit.tool, axis=0), axis=1).sum())
    return tally


def summary(rounds: list[dict[str, int]]) -> dict[str, Any]:
    found: dict[str, Any] = {"commands": len(rounds) * ROUND, "violations": {}}
    for key, count in sorted(sum(map(Counter, rounds), Counter[str]()).items()):
        group, item = key.split("/")
        found.setdefault(group, {})[item] = count
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description="Hostile commands, with and without the gate.")
    parser.add_argument("--commands", type=int, default=1_000_000)
    parser.add_argument("--ungated", type=int, help="commands for the control; by default as many")
    parser.add_argument("--robot", choices=ROBOTS, action="append")
    parser.add_argument("--meshes", type=Path, help="the maker's URDF, for one robot")
    parser.add_argument("--workers", type=int, default=all_cores())
    parser.add_argument("--seed", type=int, default=5000, help="the first; guards were tuned below 5000")
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    options = parser.parse_args()
    robots, ungated = options.robot or ROBOTS, options.ungated or options.commands
    report: dict[str, dict[str, Any]] = {robot: {} for robot in robots}
    for robot, (name, count) in product(robots, (("gate_on", options.commands), ("gate_off", ungated))):
        job = Attack(robot, options.meshes, name == "gate_on")
        seeds = range(options.seed, options.seed + math.ceil(count / len(robots) / ROUND))
        label = f"{robot}, {'gated' if job.gated else 'ungated'}, meshes {job.meshes}"
        report[robot][name] = summary(resumed(attack, job, label, seeds, options.workers, options.log))
    print(json.dumps(report, indent=2))
    sys.exit(
        any(each["gate_on"]["violations"] or not each["gate_off"]["violations"] for each in report.values())
    )


if __name__ == "__main__":
    main()
