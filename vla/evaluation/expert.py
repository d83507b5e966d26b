"""The scripted expert behind the `Policy` protocol, for demonstrations and as a baseline."""

import numpy as np

from vla.evaluation.episode import Episode
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_sim.expert import PERIOD, TrueState, plan, scaled

_STEPS = 8


class ScriptedExpert:
    """The scripted expert as a `Policy`. It reads the simulator's truth, and no image or sentence."""

    def __init__(self, episode: Episode) -> None:
        self._world, self._task = episode.world, episode.trial.task

    def prepare(self, instruction: str) -> None:
        """It has nothing to warm up."""

    def decide(self, observation: Observation) -> ActionChunk:
        time, anchor, space = observation.time, observation.commanded, ActionSpace.TOOL_STEPS
        if self._task is None:
            return ActionChunk(time, anchor, np.zeros((1, 7)), space, PERIOD, refusal="there is no task")
        situation = TrueState.of(self._world, self._task, anchor)
        steps = scaled(plan(situation, _STEPS), self._world.setting.scale)
        return ActionChunk(time, anchor, steps, space, PERIOD, situation.done)
