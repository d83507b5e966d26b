"""Practice on a table whose camera has been knocked since it was calibrated, beside its control.

The control is fine-tuned on the successes alone: it has the likeliest habits for those of the same attempts.
The same command resumes, and with more attempts or episodes goes on.
"""

import argparse
import math
from dataclasses import dataclass, replace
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


def practised(table, out, count):
    """The bundle that practice gives, and the one that is fitted to its successes."""
    learner = Learner(table.rig, np.zeros((len(TRAITS), len(CUES))), True)
    journal = PracticeJournal(out / "run", table.rig)
    for _ in practise(SimulatedTables(table), learner, journal, math.inf, count, TRAINING_SEEDS):
        pass
    attempts = journal.record.attempts
    before = {
        group: learner.after([a for a in attempts if a.group < group])
        for group in {a.group for a in attempts}
    }
    cues, traits = (
        np.array(each)
        for each in zip(
            *((a.cues, before[a.group] @ a.cues + a.noise) for a in attempts if a.success), strict=True
        )
    )
    likeliest = np.linalg.solve(cues.T @ cues + np.eye(len(CUES)), cues.T @ traits).T
    return {
        "practised": journal.save_bundle(table.bundle, Habits.of(learner.after(attempts), table.rig)),
        "successes": PracticeJournal(out / "fitted", table.rig).save_bundle(
            table.bundle, Habits.of(likeliest, table.rig)
        ),
    }


def succeeds(table, seed):
    return score(table, seed).success


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rig", default="sim-panda")
    parser.add_argument("--attempts", type=int, default=400)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=all_cores())
    given = parser.parse_args()
    table = Knocked(load_rig(given.rig), "standard", SHIPPED_EXPERT)
    seeds = range(given.seed, given.seed + given.episodes)
    bundles, results = {"shipped": SHIPPED_EXPERT, **practised(table, given.out, given.attempts)}, {}
    for name, bundle in bundles.items():
        job, log = replace(table, bundle=bundle), given.out / "scores.jsonl"
        results[name] = won = resumed(succeeds, job, version_of(bundle), seeds, given.workers, log)
        print(name, f"{sum(won)}/{len(won)}", np.round(wilson_interval(sum(won), len(won)), 3), flush=True)
    for better, worse in (("practised", "shipped"), ("successes", "shipped"), ("practised", "successes")):
        print(f"{better} less {worse}:", paired_gain(results[better], results[worse]))
