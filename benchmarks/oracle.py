"""What the planner's candidates gain when the simulator scores them, which bounds what a world model can.

    python benchmarks/oracle.py --episodes 50

It puts the arm at each candidate's waypoints and measures, so it leaves out the arm's lag.
"""

import argparse
import json
from collections import Counter

import numpy as np

from vla.evaluation.episode import Episode
from vla.pool import all_cores, ordered_map
from vla.rates import wilson_interval
from vla.runtime.devices import Arrays
from vla.runtime.policy import load_policy
from vla.runtime.spec import PolicySpec
from vla.runtime.world.planner import Planner
from vla.runtime.world.risk import Thresholds
from vla.runtime.world.senses import goal_of
from vla.runtime.world.types import Belief, Futures
from vla_drivers.rig import load_rig
from vla_safety.poses import follow_steps
from vla_safety.types import Array
from vla_sim.expert import Situation, advance
from vla_sim.hazards import Hazards
from vla_sim.suites import TUNING_SEEDS, draw_trials
from vla_sim.world import World


class Oracle:
    """Stands where the world model does, and works on a second copy of the world."""

    def __init__(self, episode: Episode, copy: World, spec: PolicySpec) -> None:
        self.episode, self.copy, self.spec = episode, copy, spec
        self.hazards = Hazards(copy, episode.trial.task)

    def observe(self, belief: Belief | None, seen: Arrays, steps: int) -> Belief:
        return Belief(goal_of(self.spec, seen), seen["state"], np.zeros((0, 4)), 1.0, 0.0)

    def imagine(self, belief: Belief, actions: Array) -> Futures:
        world, task, sent = self.episode.world, self.episode.trial.task, self.episode.robot.goal
        start, rows = Situation.of(world, task, sent), []
        for chunk in actions:
            now = start
            path = world.rig.joints_for(follow_steps(start.anchor, chunk[:, :6]), sent.joints, rounds=3)
            for action, joints in zip(chunk, path, strict=True):
                now = advance(now, action)
                self.copy.place_arm(joints, now.opening / now.widest)
                held = now.thing - now.tool + now.anchor[:3, 3]
                self.copy.bullet.resetBasePositionAndOrientation(
                    self.copy.bodies[task.object], held, (0, 0, 0, 1)
                )
                clearance = self.hazards.clearance(now.closing and now.between_fingers)
                knock = 1 / (1 + np.exp((clearance - 0.01) / 0.004))
                rows.append([now.progress, 0, 0, 0, knock, clearance, *now.thing])
        table = np.reshape(rows, (*actions.shape[:2], -1))
        progress, value, hazards, clearance, places, latents = np.split(table, [1, 2, 5, 6, 9], axis=-1)
        return Futures(progress[..., 0], value[..., 0], hazards, clearance[..., 0], places, latents)


def play(suite: str, seed: int) -> str | None:
    rig, (trial,) = load_rig("sim-panda"), draw_trials(suite, seed)
    policy, never = load_policy(None, rig), Thresholds(shortfall=1e9, surprise=1e9, crowding=1e9, successes=0)
    with Episode(rig, trial) as episode, World(rig, trial.scene) as copy:
        return episode.play(Planner(policy, Oracle(episode, copy, policy.spec), never, "on")).stage


def main() -> None:
    parser = argparse.ArgumentParser(description="The planner with the simulator for its world model.")
    parser.add_argument("--suite", default="clutter")
    parser.add_argument("--episodes", type=int, default=50)
    options = parser.parse_args()
    seeds = range(TUNING_SEEDS, TUNING_SEEDS + options.episodes)
    stages = Counter(ordered_map(play, options.suite, seeds, all_cores()))
    successes = stages.pop(None, 0)
    interval = wilson_interval(successes, len(seeds))
    print(json.dumps({"episodes": len(seeds), "successes": successes, "ci95": interval, "failures": stages}))


if __name__ == "__main__":
    main()
