"""Times one decision of our bundles, and of LeRobot's ACT and SmolVLA.

    python benchmarks/beside_lerobot.py outputs/lerobot/bin/python vla/bundles/nano [BUNDLE ...]

All take turns on the same core, with frames from the same two cameras, preprocessing included.
The models differ in size and ability, so this compares waiting time and nothing else. Linux only.
"""

import argparse
import json
import os
import subprocess
from collections import defaultdict
from functools import partial
from pathlib import Path

from vla.evaluation.bench import percentiles
from vla.evaluation.episode import Episode
from vla.runtime.doctor import seconds_for
from vla.runtime.policy import load_policy
from vla.runtime.types import Observation
from vla_drivers.rig import Rig, load_rig
from vla_safety.types import Command
from vla_sim.suites import draw_trials

TURN = 1.0  # seconds, and at least one decision


def observe(rig: Rig) -> Observation:
    (trial,) = draw_trials("standard", 0)
    with Episode(rig, trial) as episode:
        state, images = episode.robot.read(), {name: c.read().image for name, c in episode.cameras.items()}
    return Observation(0.0, trial.instruction, images, state, Command(state.joints, state.gripper))


def main() -> None:
    parser = argparse.ArgumentParser(description="Decision time beside LeRobot's policies.")
    parser.add_argument("python", help="of an environment with lerobot[smolvla]")
    parser.add_argument("bundles", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options, rig = parser.parse_args(), load_rig("sim-panda")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the worker inherits this
    seen = observe(rig)
    setup = {
        "cameras": {n: image.shape[:2] for n, image in seen.images.items()},
        "instruction": seen.instruction,
    }
    ours = {str(folder): load_policy(folder, rig, "cpu") for folder in options.bundles}
    timers = {name: partial(seconds_for, partial(policy.decide, seen)) for name, policy in ours.items()}

    command = [options.python, Path(__file__).with_name("_lerobot_worker.py"), json.dumps(setup)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask(name: str) -> float:
            print(name, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        sizes, seconds = json.loads(worker.stdout.readline()), defaultdict(list)
        timers |= {name: partial(ask, name) for name in sizes}
        for timer in timers.values():
            timer()  # warm up
        for turn in range(1, options.rounds + 1):
            for name, timer in timers.items():
                seconds[name].append(timer())
                while sum(seconds[name]) < turn * TURN:
                    seconds[name].append(timer())

    timings = {name: percentiles(values) for name, values in seconds.items()}
    speedups = {
        name: {theirs: round(timings[theirs]["p50_ms"] / timings[name]["p50_ms"], 2) for theirs in sizes}
        for name in ours
    }
    print(json.dumps({"timings": timings, "parameters": sizes, "times_as_fast_as": speedups}, indent=2))


if __name__ == "__main__":
    main()
