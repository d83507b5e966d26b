"""Practice on a table whose camera has been knocked since it was calibrated, beside its control.

The control makes as many attempts at the same tasks, and is fine-tuned on its successes alone.
The same command resumes, and with more attempts or episodes goes on.
"""

import argparse
import math
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
from _resumable import resumed, version_of

from vla.collect.practice.benches import SimulatedTables
from vla.collect.practice.journal import PracticeJournal
from vla.collect.practice.session import Learner, practise
from vla.evaluation.suites import Evaluation, score
from vla.pool import all_cores
from vla.rates import paired_gain, wilson_interval
from vla.runtime.expert.bundle import SHIPPED_EXPERT
from vla.runtime.habits import CUES, Habits
from vla.runtime.style import TRAITS
from vla_drivers.rig import load_rig
from vla_sim.scene import CameraPose
from vla_sim.suites import TRAINING_SEEDS

KNOCK = np.array([0.022, -0.026, 0.0])  # metres, on a full-sized table


@dataclass(frozen=True)
class Knocked(Evaluation):
    """The suite, with the fixed camera moved sideways. The rig does not know."""

    def trials(self, seed, layout=0):
        camera, knock = self.rig.config.cameras["front"], KNOCK * self.rig.robot.tabletop.scale
        position, look_at = (tuple((knock + each).tolist()) for each in (camera.position, camera.look_at))
        (trial,) = super().trials(seed, layout)
        conditions = replace(trial.scene.conditions, viewpoint=CameraPose(position, look_at, camera.fov))
        return [replace(trial, scene=replace(trial.scene, conditions=conditions))]


class Imitator(Learner):
    """The control. After each group it has the likeliest habits for all its successes so far."""

    def after(self, attempts):
        weights, gram, moments = self.start, np.eye(len(CUES)), self.start.T.copy()
        for _, group in groupby(attempts, lambda each: each.group):
            for each in filter(lambda each: each.success, group):
                gram += np.outer(each.cues, each.cues)
                moments += np.outer(each.cues, weights @ each.cues + each.noise)
            weights = np.linalg.solve(gram, moments).T
        return weights


def practised(kind, table, out, count):
    """The bundle that a learner of that kind has after `count` attempts of its own."""
    learner = kind(table.rig, np.zeros((len(TRAITS), len(CUES))), True)
    journal = PracticeJournal(out, table.rig)
    for _ in practise(SimulatedTables(table), learner, journal, math.inf, count, TRAINING_SEEDS):
        pass
    return journal.save_bundle(table.bundle, Habits.of(learner.after(journal.record.attempts), table.rig))


def succeeds(table, seed):
    return score(table, seed).success


def report_harm(table, objects, bundle, seeds, workers, log):
    """`objects` before and after: on the same table, and with its camera knocked back, again unnoticed."""
    for kind in Knocked, Evaluation:
        results = []
        for each in bundle, SHIPPED_EXPERT:
            job, name = kind(table.rig, "objects", each, objects=objects), kind.__name__ + version_of(each)
            results.append(resumed(succeeds, job, name, seeds, workers, log))
        where = "on that table" if kind is Knocked else "with the camera back"
        print(f"objects {where}: {sum(results[1])}, then {sum(results[0])}", paired_gain(*results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rig", default="sim-panda")
    parser.add_argument("--attempts", type=int, default=400)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=all_cores())
    parser.add_argument("--objects", type=Path, help="a folder of scanned ones, to see whether it did harm")
    given = parser.parse_args()
    table = Knocked(load_rig(given.rig), "standard", SHIPPED_EXPERT)
    seeds = range(given.seed, given.seed + given.episodes)
    bundles, results = {"shipped": SHIPPED_EXPERT}, {}
    for name, kind in ("practised", Learner), ("successes", Imitator):
        bundles[name] = practised(kind, table, given.out / name, given.attempts)
    for name, bundle in bundles.items():
        job, log = replace(table, bundle=bundle), given.out / "scores.jsonl"
        results[name] = won = resumed(succeeds, job, version_of(bundle), seeds, given.workers, log)
        print(name, f"{sum(won)}/{len(won)}", np.round(wilson_interval(sum(won), len(won)), 3), flush=True)
    for better, worse in (("practised", "shipped"), ("successes", "shipped"), ("practised", "successes")):
        print(f"{better} less {worse}:", paired_gain(results[better], results[worse]))
    if given.objects:
        report_harm(table, given.objects, bundles["practised"], range(given.episodes), given.workers, log)
