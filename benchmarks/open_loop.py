"""How well the world model predicts where a moving object will be, eight steps ahead, from actions alone.

    python benchmarks/open_loop.py --episodes 300

Episodes are the policy's, from `standard`, `clutter` and `disturbed` in turn. The actions are those that were
really sent. For the control, each stretch gets another's.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from vla.evaluation.episode import Episode
from vla.pool import all_cores, ordered_map
from vla.runtime.planner import load_planner
from vla.runtime.types import ActionChunk, Observation
from vla.runtime.world.types import CANDIDATES, HORIZON, Belief
from vla_drivers.rig import load_rig
from vla_safety.types import Array
from vla_sim.suites import draw_trials

MOVED, FALLEN = 0.02, -0.05  # metres; beside the table there is no floor, so a thing falls for ever


class Witness:
    """The policy, with each belief noted beside the object's true place."""

    def __init__(self, bundle: Path | None, episode: Episode) -> None:
        self.planner, self.episode = load_planner(bundle, episode.rig, mode="off"), episode
        self.prepare, self.steps = self.planner.prepare, []

    def decide(self, observation: Observation) -> ActionChunk:
        chunk, place = (
            self.planner.decide(observation),
            self.episode.world.pose_of(self.episode.trial.task.object),
        )
        self.steps.append((self.planner.memory.belief, place[:3]))
        return chunk


def stretches(bundle: Path | None, seed: int) -> list[tuple[int, Belief, Array, Array, Array]]:
    """Every third in which the object moved over the table: seed, belief, actions, and its two places."""
    (trial,) = draw_trials(("standard", "clutter", "disturbed")[seed % 3], seed)
    with Episode(load_rig("sim-panda"), trial) as episode:
        episode.play(witness := Witness(bundle, episode))
    beliefs, places = zip(*witness.steps, strict=True)
    goals = np.array([belief.goal for belief in beliefs])
    actions = np.column_stack([np.diff(goals[:, :6], axis=0), goals[1:, 6]])
    return [
        (seed, beliefs[step], actions[step : step + HORIZON], places[step], places[step + HORIZON])
        for step in range(0, len(beliefs) - HORIZON, 3)
        if np.linalg.norm(places[step + HORIZON] - places[step]) > MOVED
        and places[step + HORIZON][2] > FALLEN
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Open-loop prediction of the object's place.")
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bundle", type=Path)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    seeds = range(options.seed, options.seed + options.episodes)
    rows = [row for rows in ordered_map(stretches, options.bundle, seeds, all_cores()) for row in rows]
    model, errors = load_planner(options.bundle, load_rig("sim-panda"), mode="off").search.model, []
    for (_, belief, actions, before, after), other in zip(rows, rng.permutation(len(rows)), strict=True):
        both = np.array([actions, *[rows[other][2]] * (CANDIDATES - 1)])
        errors.append(np.linalg.norm([*model.imagine(belief, both).places[:2, -1], before] - after, axis=1))
    errors, episodes = 100 * np.array(errors), np.array([row[0] for row in rows])
    sums = np.array(
        [[*errors[episodes == s].sum(axis=0), (episodes == s).sum()] for s in np.unique(episodes)]
    )
    drawn = rng.choice(sums, (5000, len(sums))).sum(axis=1)  # a bootstrap over episodes
    intervals = np.quantile(drawn[:, :3] / drawn[:, 3:], [0.025, 0.975], axis=0).T.round(2).tolist()
    figures = {
        name: {"mean_cm": round(errors[:, index].mean(), 2), "ci95": intervals[index]}
        for index, name in enumerate(("model", "shuffled_actions", "nothing_changes"))
    }
    print(json.dumps({"stretches": len(rows), **figures}, indent=2))


if __name__ == "__main__":
    main()
