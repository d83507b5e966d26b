"""Episodes that teach the agent's skills: on crowded tables, to a named target or to the agent's dot."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from vla.agent.spot import Places, in_dish, on_table
from vla.collect._actors import Actor
from vla.collect._labels import Recorder
from vla.data.schema import MOST_THINGS
from vla.evaluation.episode import Episode, Verdict
from vla.evaluation.expert import ScriptedExpert
from vla.language import Refusal
from vla.runtime.dots import dot_radius, sighting
from vla.runtime.skill import Skill, Spot
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_drivers.finger_room import opening_for
from vla_sim.crowd import crowd, situation, situation_at
from vla_sim.grammar import describe
from vla_sim.settings import Setting
from vla_sim.suites import Trial
from vla_sim.things import Task

_ON_THE_TABLE = 0.15  # the share of the skills that become a set-down
_MISJUDGED = 0.005  # metres, by which the agent's eyes err


def with_room_for_a_dot(trial: Trial) -> Trial:
    """A dot needs a place among the labels, and cameras that are where the rig says."""
    things = sorted(trial.scene.things, key=lambda placed: not placed.thing.is_dish)[: MOST_THINGS - 1]
    conditions = replace(trial.scene.conditions, camera_offset=(0.0, 0.0, 0.0))
    return Trial(replace(trial.scene, things=tuple(things), conditions=conditions), "", None)


def crowded_lesson(
    episode: Episode, space: ActionSpace, actor: Actor, dots: bool, rng: Generator
) -> Recorder:
    task, disturbance = crowd(episode.world, rng)
    world = episode.world
    places: Places = {
        thing: world.place_of(thing)[:2] + rng.normal(0, _MISJUDGED, 2) for thing in world.bodies
    }
    spot = _draw_spot(task, places, world.setting, rng) if dots else None
    skill = Skill(task.object, spot or task.target, opening_for(task.object, places, world.setting))
    sentence = str(skill) if spot else describe(task, rng).text
    episode.retask(Trial(episode.trial.scene, sentence, task, disturbance=disturbance))
    return _SkillRecorder(episode, space, actor, skill)


def _draw_spot(task: Task, places: Places, setting: Setting, rng: Generator) -> Spot | None:
    """The one that the agent would pick. A stack needs none."""
    if not task.target.is_dish:
        return None
    if rng.random() < _ON_THE_TABLE:
        try:
            return on_table(task.object, places, setting)
        except Refusal:
            pass
    return in_dish(task.object, task.target, places)


class _SkillRecorder(Recorder):
    """A recorder of one skill. In the labels a dot is the target: one more thing, of no kind."""

    def __init__(self, episode: Episode, space: ActionSpace, actor: Actor, skill: Skill) -> None:
        spot = skill.target if isinstance(skill.target, Spot) else None
        aim = partial(situation_at, spot=spot.place, high=spot.high) if spot else partial(situation)
        super().__init__(episode, space, actor, ScriptedExpert(episode, partial(aim, widest=skill.opening)))
        self._skill, self._spot = skill, spot

    def decide(self, observation: Observation) -> ActionChunk:
        return self._skill.shaped(super().decide(replace(observation, skill=self._skill)))

    def succeeded(self, verdict: Verdict) -> bool:
        """The referee knows nothing of a dot."""
        return bool(self.columns["labels.done"][-1]) if self._spot else verdict.success

    def _row(
        self, observation: Observation, clean: ActionChunk, executed: ActionChunk
    ) -> dict[str, np.ndarray]:
        row, world, rig = super()._row(observation, clean, executed), self._episode.world, self._episode.rig
        if self._spot is None:
            return row
        row["labels.task"][1] = slot = len(world.bodies)
        row["labels.poses"].reshape(-1, 7)[slot] = *(world.setting.scale * self._spot.place), 0, 0, 0, 0, 1
        for name, image in observation.images.items():
            if (point := sighting(self._spot, rig, name, observation.state.joints)) is not None:
                pixels = np.pi * dot_radius(len(image)) ** 2
                row[f"labels.sightings.{name}"].reshape(-1, 3)[slot] = *point, pixels
        return row
