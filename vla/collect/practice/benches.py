"""Where practice happens. A bench sets a task, and has each attempt at it begin from the same table."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from vla.agent.assembly import AgentParts, load_eyes, load_skills
from vla.agent.executor import Executor, Interrupted
from vla.agent.memory import Memory
from vla.agent.targets import is_at
from vla.collect.practice.tasks import Appraisal, PracticeTask, attempt, draw_task, planned, way_back
from vla.language import Refusal
from vla.perception.table import Eyes
from vla.runtime.loop import STILL_HOLDING
from vla.runtime.monitor import usual_seconds
from vla.runtime.skill import Skill
from vla.runtime.spec import Takes
from vla.runtime.style import Style
from vla.runtime.types import ActionChunk, Observation, Policy
from vla.station import Options, open_station
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig

if TYPE_CHECKING:
    from vla.evaluation.episode import Episode
    from vla.evaluation.suites import Evaluation

Attempter = Callable[[Executor, PracticeTask, Style], Appraisal]

_TRIES = 3  # at putting a thing back


class Bench(Protocol):
    """A table to practise on, simulated or real."""

    def set_task(self, seed: int) -> PracticeTask | None:
        """None if it finds nothing to do. Raises `Interrupted` if only a person can get it going again."""

    def attempt(self, style: Style) -> Appraisal | None:
        """None if the task's table cannot be had again. Raises as `set_task` does."""


class SimulatedTables:
    """A suite's tables, one for each task. The simulator lays them out, and tells the robot nothing."""

    def __init__(self, evaluation: "Evaluation", attempter: Attempter = attempt) -> None:
        self.listeners: list[Callable[[Episode], None]] = []  # told before each attempt, for judges
        self._evaluation, self._attempter = evaluation, attempter

    def set_task(self, seed: int) -> PracticeTask | None:
        from vla_sim.props.errands import recalibrated

        rig, trial = self._evaluation.rig, self._evaluation.trials(seed)[0]
        self._rig, scene = recalibrated(rig, trial.scene) if trial.errand else (rig, trial.scene)
        self._trial = replace(trial, scene=scene, task=None)
        policy = load_skills(self._evaluation.bundle, self._rig)
        self._parts = _parts(self._rig, policy, self._evaluation.load_eyes(self._rig))
        try:
            with self._opened() as (_, executor):
                self._task = draw_task(executor, np.random.default_rng(seed), _is_expert(policy))
        except Interrupted:
            self._task = None
        return self._task

    def attempt(self, style: Style) -> Appraisal | None:
        assert self._task is not None
        with self._opened() as (episode, executor):
            executor.take()
            executor.withdraw()
            for listener in self.listeners:
                listener(episode)
            return self._attempter(executor, self._task, style)

    @contextmanager
    def _opened(self) -> "Iterator[tuple[Episode, Executor]]":
        from vla.evaluation.episode import Episode

        options = Options(log=False, deliver_signals=True, frugal=True)
        with (
            Episode(self._rig, self._trial) as episode,
            episode.station(skills=self._parts.skills, options=options) as station,
        ):
            yield episode, self._parts.executor(station)


class OwnTable:
    """The table as it stands. The robot puts each thing back by itself, and never re-arms after a stop."""

    def __init__(self, executor: Executor, spots: bool, attempter: Attempter = attempt) -> None:
        self._executor, self._spots, self._attempter = executor, spots, attempter
        self._task: PracticeTask | None = None
        self._touched = False
        self._stop: str | None = None  # why the last attempt was broken off

    def set_task(self, seed: int) -> PracticeTask | None:
        self._put_back()
        self._task = draw_task(self._executor, np.random.default_rng(seed), self._spots)
        return self._task

    def attempt(self, style: Style) -> Appraisal | None:
        assert self._task is not None
        executor, task = self._executor, self._task
        if self._touched:
            try:
                if not self._put_back():
                    return None
                task = planned(executor, task.placement, executor.latest)
            except Refusal:
                return None
        check, self._touched = self._attempter(executor, task, style), True
        if executor.station.arm.interrupted:  # Ctrl+C says nothing of the style
            raise Interrupted(check.seen)
        self._stop = check.seen if check.stopped else None
        if check.success and (first := executor.station.loop.first_job):
            first.passed()
        return check

    def _put_back(self) -> bool:
        """Whether the last task's thing lies where it did."""
        executor, task = self._executor, self._task
        self._check_free()
        if not (task and self._touched):
            return True
        back, self._touched = way_back(task), False
        for tries in range(_TRIES + 1):
            if is_at(executor.latest, back.thing, back.target) or tries == _TRIES:
                break
            try:
                undoing = planned(executor, back, executor.latest)
            except Refusal:
                return False
            check = attempt(executor, replace(undoing, skill=replace(undoing.skill, attempt=tries)), None)
            self._stop = check.seen if check.stopped else None
            self._check_free()
        return is_at(executor.latest, back.thing, back.target)

    def _check_free(self) -> None:
        station = self._executor.station
        if stop := station.stopped or self._stop:
            raise Interrupted(str(stop))
        if station.arm.holding if station.powered else station.measure().gripping:
            raise Interrupted(STILL_HOLDING)


class _Helped:
    """A taught policy for the attempts, and the action expert to put things back on the table."""

    takes: Takes = "skills"

    def __init__(self, taught: Policy, expert: Policy) -> None:
        self._taught, self._expert = taught, expert
        self.task_seconds = max(map(usual_seconds, (taught, expert)))
        self.fingerprint = "".join(getattr(each, "fingerprint", "") for each in (taught, expert))

    def prepare(self, instruction: str) -> None:
        self._taught.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        assert isinstance(observation.skill, Skill)
        return (self._taught if observation.skill.style else self._expert).decide(observation)


@contextmanager
def own_table(
    rig: Rig, bundle: Path | None, setup: Setup, options: Options, attempter: Attempter = attempt
) -> Iterator[OwnTable]:
    """Opens the rig. The arm gets power with the first task."""
    policy, eyes = load_skills(bundle, rig), load_eyes(rig, None, setup.objects is not None)
    parts = _parts(rig, policy if _is_expert(policy) else _Helped(policy, load_skills(None, rig)), eyes)
    with open_station(rig, None, parts.skills, setup, options) as station:
        yield OwnTable(parts.executor(station), _is_expert(policy), attempter)


def _is_expert(policy: Policy) -> bool:
    return getattr(policy, "takes", None) == "skills"


def _parts(rig: Rig, policy: Policy, eyes: Eyes) -> AgentParts:
    """Only their executor is used, so nothing is remembered."""
    with closing(Memory(None)) as memory:
        return AgentParts(rig, policy, eyes, memory)
