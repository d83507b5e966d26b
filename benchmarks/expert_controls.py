"""Two controls for `vla eval --suite objects`, to show what the backbone and the expert each add.

`true-boxes`: the action expert, with the simulator's boxes in place of the backbone's.
`middle`: the backbone's boxes, and a scripted grasp at their middle with the hand unturned.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from vla.agent.assembly import load_eyes
from vla.cli._evaluate import describe
from vla.evaluation.episode import Episode
from vla.evaluation.jobs import play_errand
from vla.evaluation.suites import Evaluation, Score, report
from vla.perception.detector import Detection
from vla.perception.everyday import EverydayEyes
from vla.runtime.bounds import Bounds
from vla.runtime.expert.bundle import load_expert
from vla.runtime.expert.sight import Glimpse
from vla.runtime.planner import sight_of
from vla.runtime.world.bundle import open_world
from vla_drivers.rig import load_rig
from vla_sim.camera import SimCamera
from vla_sim.props.errands import recalibrated


class TrueBoxes:
    """A `Detector` that reads the simulator's segmentation."""

    def __init__(self, world):
        self._world, self._seen = world, (None, [])
        self._camera = SimCamera(world, world.rig.config.cameras["front"].at_height(224))

    def survey(self, frame, hidden=None):
        if self._seen[0] is not frame:
            size, found = np.tile(self._camera.read().image.shape[1::-1], 2), []
            for body, placed in zip(self._world.props, self._world.scene.props, strict=True):
                x, y, width, height = cv2.boundingRect(self._camera.silhouette(body))
                box = tuple(np.array([x, y, x + width, y + height]) / size)
                found += [Detection(box, 1.0, placed.prop.name)] * bool(width)
            self._seen = frame, found
        return self._seen[1]

    def boxes(self, frame, hidden=None):
        return [each.box for each in self.survey(frame)]

    def appearance(self, frame, box):
        return np.zeros(0)

    def find(self, frame, names, hidden=None):
        return {name: [each for each in self.survey(frame) if each.label == name] for name in names}


class Middle:
    """In place of the expert's sight: a box's middle, as low as the fingers go, with the hand wide open."""

    def __init__(self, sight, rig):
        self._sight, self._tabletop = sight, rig.robot.tabletop

    def look(self, frame, patch):
        seen = self._sight.look(frame, patch)
        if patch.boxed:  # its size and kind are still measured, so that the rest of the job is the same
            return replace(seen, bounds=replace(seen.bounds, place=patch.centre[:2]))
        grasp = [*patch.centre[:2], self._tabletop.closes_along, 0.005, self._tabletop.opening]
        bounds = Bounds(patch.centre[:2], seen.bounds.axes, seen.bounds.bottom, seen.bounds.top)
        return Glimpse(bounds, 0.01, 1.0, seen.hollow, np.array([grasp]), np.zeros(1))


def score(control, evaluation, seed):
    (trial,) = evaluation.trials(seed)
    rig, scene = recalibrated(evaluation.rig, trial.scene)
    with Episode(rig, replace(trial, scene=scene)) as episode:
        expert = load_expert(rig)
        if control == "middle":
            eyes = load_eyes(rig, None, everyday=True)
            eyes._sight = expert.sight = Middle(expert.sight, rig)
        else:
            eyes = EverydayEyes(rig, TrueBoxes(episode.world), expert.sight, sight_of(rig, open_world()))
        return Score(
            seed, (trial.instruction,), (play_errand(episode, expert, eyes, True, evaluation.planning),)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("control", choices=["true-boxes", "middle"])
    parser.add_argument("objects", type=Path)
    parser.add_argument("--rig", default="sim-panda")
    parser.add_argument("--suite", default="objects")
    parser.add_argument("--planner", choices=["on", "off", "random"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=200)
    given = parser.parse_args()
    job = Evaluation(load_rig(given.rig), given.suite, objects=given.objects, planner=given.planner)
    seeds = range(given.seed, given.seed + given.episodes)
    result = report(given.suite, [score(given.control, job, seed) for seed in seeds])
    print(describe(result), json.dumps(result["failures"]), sep="\n")
