"""A scripted operator moves one to three things, and the agent does the same on another layout.

    python benchmarks/show_once.py

The agent gets the demonstration's first and last frame. The simulator's truth says what was shown and done.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from vla.agent.assembly import AgentParts, load_skills
from vla.agent.demonstration import shown
from vla.agent.job import Budget
from vla.agent.memory import Memory
from vla.collect.operator import ScriptedOperator
from vla.evaluation.episode import Episode
from vla.perception.solids import SolidEyes
from vla.perception.table import Table
from vla.pool import ordered_map
from vla.rates import wilson_interval
from vla.runtime.result import Outcome
from vla_drivers.jog import Jog, PoseTour
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig, load_rig
from vla_safety.errors import InputError
from vla_sim.grammar import pick
from vla_sim.long import TIME_LIMIT, LongTask, achieved
from vla_sim.referee import TIME_LIMIT as SKILL_LIMIT
from vla_sim.scene import tasks_among
from vla_sim.suites import Trial, draw_trials
from vla_sim.supports import Supports, supports

HOMING = 1.5  # seconds


def demonstrate(rig: Rig, trial: Trial, moves: int, rng: np.random.Generator) -> tuple[list[Image], Supports]:
    """The first and last frame, and what has come to be in or on something."""
    with Episode(rig, trial) as episode, episode.station() as station:
        world, loop, cameras = episode.world, station.loop, station.cameras
        frames = [cameras["front"].read().image]
        station.power()
        loop.teleops += [jog := Jog(rig), errand := PoseTour()]
        free = tasks_among(list(world.bodies))
        while free and (moves := moves - 1) >= 0:
            task = pick(free, rng)
            used = {task.object, task.target}
            free = [other for other in free if used.isdisjoint({other.object, other.target})]
            ScriptedOperator(loop, jog, world, task, rng).work(SKILL_LIMIT)
        errand.go([rig.home])
        for _ in range(round(HOMING / rig.limits.tick)):
            loop.tick()
        moved = {thing: support for thing, support in supports(world).items() if support}
        return [*frames, cameras["front"].read().image], moved


def trial_of(folders: tuple[Path | None, Path | None], seed: int) -> tuple[str, int]:
    """How it ended, and how many moves were shown."""
    rig, memory = load_rig("sim-panda"), Memory(None)
    parts = AgentParts(
        rig, load_skills(folders[0], rig), SolidEyes(rig, folders[1]), memory, Budget(seconds=TIME_LIMIT)
    )
    (first,), (second,) = (draw_trials("standard", seed, layout=layout) for layout in (0, 1))
    frames, moved = demonstrate(rig, first, 1 + seed % 3, np.random.default_rng(seed))
    try:
        memory.teach(
            "my chore", shown(*(parts.eyes.look(frame, rig.home, None, Table()) for frame in frames))
        )
    except InputError:
        return "not_learnt", len(moved)
    with Episode(rig, second) as episode, episode.station(skills=parts.skills) as station:
        outcome = parts.agent(station).run("my chore").outcome
        true = achieved(LongTask((), {}, "", moved), episode.world)
    if outcome in (Outcome.SUCCESS, Outcome.UNVERIFIED):
        return "success" if true else "something_else", len(moved)
    return outcome.value, len(moved)


def main() -> None:
    parser = argparse.ArgumentParser(description="Show once, and repeat on another layout.")
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--eyes", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.episodes)
    rows = list(ordered_map(trial_of, (options.bundle, options.eyes), seeds, options.workers))
    endings, moves = (Counter(column) for column in zip(*rows, strict=True))
    print(json.dumps({**endings, "moves": moves, "ci95": wilson_interval(endings["success"], len(rows))}))


if __name__ == "__main__":
    main()
