"""A scripted judge, who prefers a lower drop, compares recorded attempts; and `vla improve` learns from that.

The judge sees the simulator's truth, and is offered its pairs as a person is in the console. The control
has the same pairs, with each choice made by a coin. The same command resumes.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from _resumable import resumed, version_of
from scipy import stats

from vla.collect.practice.benches import SimulatedTables
from vla.collect.practice.journal import PracticeJournal
from vla.collect.practice.recording import recording
from vla.collect.practice.session import Learner, practise
from vla.data.editing import DatasetEditor
from vla.data.preferences import Choice, next_pair, write_choices
from vla.evaluation.episode import Episode
from vla.evaluation.jobs import play_task
from vla.evaluation.suites import Evaluation
from vla.pool import all_cores
from vla.rates import paired_gain
from vla.runtime.expert.bundle import SHIPPED_EXPERT
from vla.runtime.habits import CUES
from vla.runtime.style import TRAITS
from vla_drivers.rig import load_rig
from vla_sim.suites import TRAINING_SEEDS

LIFTED, INDIFFERENT = 0.015, 0.001  # metres


class Drop:
    """How far the carried thing sinks from when the gripper is told to let go of it, in metres."""

    def __init__(self, episode):
        self.metres, self._world, self._thing, self._top = math.nan, episode.world, None, None
        self._start = {thing: self._height(thing) for thing in self._world.bodies}
        self._last = self._world.measure()[1]
        episode.simulation.listeners.append(self._watch)

    def _height(self, thing):
        return self._world.pose_of(thing)[2]

    def _watch(self):
        world, gripper = self._world, self._world.measure()[1]
        if self._thing is None:
            self._thing = next((t for t, z in self._start.items() if self._height(t) > z + LIFTED), None)
        elif self._top is None and gripper > self._last + 0.005:
            self._top = self._held_at
        if self._top is not None and math.isnan(self.metres):
            self._until, self.metres = world.now() + 0.3, 0.0
        if self._top is not None and world.now() < self._until:  # what topples later has not dropped
            self.metres = max(self.metres, self._top - self._height(self._thing))
        self._last, self._held_at = gripper, self._thing and self._height(self._thing)


def record(table, out, attempts):
    """Attempts in the expert's own way, with practice's noise and no learning. Gives each one's drop."""
    path, watched = out / "drops.json", []
    drops = json.loads(path.read_text()) if path.exists() else []
    learner = Learner(table.rig, np.zeros((len(TRAITS), len(CUES))), True, lambda start, _: start)
    with recording(out / "attempts", table.rig) as attempter:
        bench = SimulatedTables(table, attempter)
        bench.listeners.append(lambda episode: watched.append(Drop(episode)))
        for _ in practise(
            bench, learner, PracticeJournal(out / "tries", table.rig), math.inf, attempts, TRAINING_SEEDS
        ):
            path.write_text(json.dumps(drops := [*drops, watched[-1].metres]))
    return drops


def judge(root, drops, pairs):
    """A success beats a failure, and otherwise the lower drop wins."""
    episodes, choices = DatasetEditor(root).episodes(), []
    assert len(episodes) == len(drops), "a kill came between an episode and its drop; begin again"
    while len(choices) < pairs and (pair := next_pair(episodes, choices)):
        a, b = sorted(pair, key=lambda each: (not each.success, drops[each.index]))
        tie = a.success == b.success and not (a.success and drops[b.index] - drops[a.index] > INDIFFERENT)
        choices.append(Choice(better=a.key, worse=b.key, tie=tie))
    return choices


def shuffled(choices):
    flips = np.random.default_rng(0).permutation(len(choices)) % 2
    return [
        Choice(better=c.worse, worse=c.better, tie=c.tie) if flip else c
        for c, flip in zip(choices, flips, strict=True)
    ]


def improved(rig, root, choices, out):
    write_choices(root, choices)
    shutil.rmtree(out, ignore_errors=True)
    command = ["improve", "--rig", rig, "--preferences", root, "--episodes", "0", "--out", out]
    subprocess.run([sys.executable, "-m", "vla", *map(str, command)], check=True)
    return out / "bundle"


def scored(table, seed):
    """Whether it succeeded, and its first drop."""
    with Episode(table.rig, table.trials(seed)[0]) as episode:
        drop = Drop(episode)
        return play_task(episode, table.load(), table.load_eyes(table.rig)).success, drop.metres


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rig", default="sim-panda")
    parser.add_argument("--attempts", type=int, default=100)
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=all_cores())
    given = parser.parse_args()
    table, root = Evaluation(load_rig(given.rig), "standard", SHIPPED_EXPERT), given.out / "attempts"
    choices = judge(root, record(table, given.out, given.attempts), given.pairs)
    bundles = {
        "shipped": SHIPPED_EXPERT,
        "shuffled": improved(given.rig, root, shuffled(choices), given.out / "shuffled"),
        "judged": improved(given.rig, root, choices, given.out / "judged"),
    }
    results = {}
    for name, bundle in bundles.items() if given.episodes else ():
        seeds, log = range(given.seed, given.seed + given.episodes), given.out / "scores.jsonl"
        rows = resumed(scored, replace(table, bundle=bundle), version_of(bundle), seeds, given.workers, log)
        won, drops = results[name] = np.array(rows).T
        print(f"{name}: {won.sum():.0f}/{len(won)}, mean drop {1e3 * np.nanmean(drops):.1f} mm", flush=True)
        if name != "shipped":
            test = stats.ttest_rel(1e3 * drops, 1e3 * results["shipped"][1], nan_policy="omit")
            print(f"  change of drop {np.round(test.confidence_interval(), 1)} mm over {test.df + 1} pairs")
            print(f"  change of success {paired_gain(won, results['shipped'][0])}", flush=True)
