"""An episode's frames, with the expert's clean action and the simulator's labels for each."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vla.collect._actors import Actor
from vla.data.schema import MOST_THINGS, PLAN_STEPS, Feature, image_key
from vla.evaluation.episode import Episode
from vla.evaluation.expert import ScriptedExpert
from vla.runtime.follower import JointPlan
from vla.runtime.preprocess import action_names, state_names, state_vector
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_drivers.rig import Rig
from vla_sim.clutter import MOST_VASES
from vla_sim.expert import PERIOD, TrueState
from vla_sim.hazards import HAZARDS, Hazards
from vla_sim.things import THINGS

_DONE_FRAMES = 3  # kept at the end, so that the policy learns what finished looks like
_AFTERMATH = 0.8  # seconds that are kept after a vase has fallen


def features(rig: Rig, space: ActionSpace) -> dict[str, Feature]:
    chain, cameras = rig.chain, rig.config.cameras
    joints = Feature.vector([*chain.names, "gripper"])
    return {
        **{image_key(name): Feature.image(c.height, c.width) for name, c in cameras.items()},
        "observation.state": Feature.vector(state_names(space, chain)),
        "action": Feature.vector(action_names(space, chain)),
        "arm.joints": joints,
        "arm.commanded": joints,
        "arm.executed_action": Feature.vector(action_names(space, chain)),
        "labels.plan": Feature("float32", (PLAN_STEPS * len(action_names(space, chain)),)),
        "labels.kinds": Feature("int64", (MOST_THINGS,)),
        "labels.poses": Feature("float32", (MOST_THINGS * 7,)),
        **{f"labels.sightings.{name}": Feature("float32", (MOST_THINGS * 3,)) for name in cameras},
        **{f"labels.vases.{name}": Feature("float32", (MOST_VASES * 6,)) for name in cameras},
        "labels.task": Feature("int64", (2,), ("object", "target")),
        "labels.progress": Feature("float32", (1,)),
        "labels.hazards": Feature.vector(list(HAZARDS)),
        "labels.clearance": Feature("float32", (1,)),
        "labels.done": Feature("bool", (1,)),
        "labels.success": Feature("bool", (1,)),
    }


class LabelRecorder:
    """A `Policy` that lets `actor` drive, and ends the episode soon after it is won or lost.

    With `opening_only` it ends at the first frame, so that many more tables can be seen in the time.
    """

    def __init__(
        self, episode: Episode, space: ActionSpace, actor: Actor, opening_only: bool = False
    ) -> None:
        assert episode.trial.task is not None
        self.columns: defaultdict[str, list[object]] = defaultdict(list)
        self._episode, self._task, self._space, self._actor = episode, episode.trial.task, space, actor
        self._expert, self._hazards = ScriptedExpert(episode), Hazards(episode.world, self._task)
        self._opening_only, self._done_frames = opening_only, 0

    def prepare(self, instruction: str) -> None:
        """Nothing here runs in real time."""

    def decide(self, observation: Observation) -> ActionChunk:
        clean = self._expert.decide(observation)
        executed = self._actor(observation, clean)
        for name, value in self._row(observation, clean, executed).items():
            self.columns[name].append(value)
        self._done_frames += clean.done
        knocked_at = self._episode.referee and self._episode.referee.knocked_at
        lost = knocked_at and observation.time > knocked_at + _AFTERMATH
        if self._opening_only or self._done_frames >= _DONE_FRAMES or lost:
            return replace(clean, done=True)
        return replace(executed, done=False, refusal=None)

    def _row(
        self, observation: Observation, clean: ActionChunk, executed: ActionChunk
    ) -> dict[str, np.ndarray]:
        world, task, cameras = self._episode.world, self._task, self._episode.cameras
        things, state, commanded = list(world.bodies), observation.state, observation.commanded
        actions, steps_in = self._actions(clean), round((observation.time - executed.time) / PERIOD)
        situation = TrueState.of(world, task, commanded)
        hazards, clearance = self._hazards.label(situation)
        row = {
            **{image_key(name): image for name, image in observation.images.items()},
            "observation.state": state_vector(self._space, world.rig.chain, state, commanded),
            "action": actions[0],
            "labels.plan": actions[:PLAN_STEPS].ravel(),
            "arm.joints": [*state.joints, state.gripper],
            "arm.commanded": [*commanded.joints, commanded.gripper],
            "arm.executed_action": self._actions(executed)[min(steps_in, len(executed.actions) - 1)],
            "labels.kinds": _padded([[THINGS.index(thing)] for thing in things], -1),
            "labels.poses": _padded([world.pose_of(thing) for thing in things], 0),
            **{f"labels.sightings.{name}": _padded(c.sightings(), 0) for name, c in cameras.items()},
            **{f"labels.vases.{n}": self._hazards.vases(c.sightings(vases=True)) for n, c in cameras.items()},
            "labels.task": [things.index(task.object), things.index(task.target)],
            "labels.progress": situation.progress,
            "labels.hazards": hazards,
            "labels.clearance": clearance,
            "labels.done": clean.done,
        }
        return {name: np.asarray(value) for name, value in row.items()}

    def _actions(self, chunk: ActionChunk) -> np.ndarray:
        if chunk.space is self._space:
            return chunk.actions
        return np.column_stack([JointPlan.of(chunk, self._episode.rig).joints[1:], chunk.actions[:, -1]])


def _padded(rows: object, fill: int) -> np.ndarray:
    table = np.asarray(rows)
    return np.concatenate([table, np.full((MOST_THINGS - len(table), table.shape[1]), fill)]).ravel()
