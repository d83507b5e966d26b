"""The agent at a panel: it works on a thread, and its questions go to whoever has the seat."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from vla.agent.assembly import AgentParts
from vla.agent.job import Step
from vla.agent.plans import Point
from vla.agent.reports import Report
from vla.console._controls import MOVE_THIS
from vla.console._sight import LiveTable
from vla.runtime.inference import Answer
from vla.runtime.result import Outcome
from vla.runtime.skill import Skill
from vla.station import Station
from vla_safety.errors import InputError

PATIENCE = 120.0  # seconds; a question with no answer by then is answered no
_SHOWN = 30  # of the latest attempts


@dataclass(frozen=True)
class Row:
    """One skill of a job, and what the camera showed after it."""

    words: str
    state: Literal["done", "failed", "now", "next", "left"]
    check: str = ""


@dataclass(frozen=True)
class JobProgress:
    """The job that is running, or else the last one, for as long as its outcome is current."""

    request: str | None = None
    running: bool = False
    understood: tuple[str, ...] = ()
    steps: tuple[Row, ...] = ()
    question: str | None = None
    outcome: Outcome | None = None
    reason: str = ""


class Jobs:
    """The console's agent: what it sees, how far its job has come, and the question that it is waiting on."""

    def __init__(self, station: Station, parts: AgentParts) -> None:
        self._loop, self.agent = station.loop, parts.agent(station, self._confirm)
        self.takes_points = parts.skills.takes != "text"  # a policy that takes any text gets all of it
        self.camera = parts.eyes.camera
        self.sight = LiveTable(self.agent.look, station.views[self.camera], self._is_moving)
        self.question: str | None = None
        self._answer: bool | None = None
        self._starting: str | None = None  # the operator's request, from the press until it has ended
        self._forgotten: Report | None = None
        self._doing: str | None = None  # the skill that the policy is at
        self._is_pointed = False  # what is understood of two clicks is coordinates; the steps say it better
        self.agent.plan_listeners.append(self._begin)
        self.agent.listeners.append(lambda _: setattr(self, "_doing", None))
        self._loop.listeners.append(self._hear)

    @property
    def running(self) -> bool:
        return self._starting is not None or self.agent.status().request is not None

    @property
    def has_run(self) -> bool:
        """Whether there is an outcome to show."""
        return self.agent.status().last is not self._forgotten

    def takes(self, text: str) -> bool:
        return self.takes_points and self.agent.takes(text)

    def start(self, request: str, points: Sequence[Point], then: Callable[[JobProgress], None]) -> None:
        """The operator's own request, which needs no approval. `then` is told of its end, between ticks."""

        def work() -> None:
            try:
                self.agent.run_approved(request, points)
            except InputError as error:
                self._loop.notice = str(error)
            finally:
                self._loop.order(finish)

        def finish() -> None:
            self._starting = None
            then(self.progress())

        self._check_free()
        self.forget()
        self._starting = request
        self.in_background(work)

    def teach(self, name: str, point: Point) -> str:
        """Has the thing at `point` remembered by `name`. It takes a look, and never moves the arm."""
        self._check_free()
        planned = self.agent.plan(request := f"call this {name}", [point])
        if planned.refusal or planned.skills or planned.understood:
            raise InputError(planned.refusal or "that is more than a name; give a word or a few")
        report = self.agent.run_approved(request, [point])
        self.forget()
        self.sight.look_again()
        if report.outcome is not Outcome.SUCCESS:
            raise InputError(report.reason)
        return report.reason

    def in_background(self, work: Callable[[], object]) -> threading.Thread:
        (thread := threading.Thread(target=work, name="agent", daemon=True)).start()
        return thread

    def answer(self, yes: bool) -> None:
        if self.question:
            self._answer = yes

    def forget(self) -> None:
        """The last job's outcome is no longer true of the table, or of the instruction."""
        if not self.running:
            self._forgotten = self.agent.status().last

    def progress(self) -> JobProgress:
        starting, status = self._starting, self.agent.status()
        understood = () if self._is_pointed else status.understood
        if status.request:
            rows, left = _rows(status.attempts, status.plan)
            if now := self._doing or next(iter(left), None):  # it plans anew after each skill
                rows += [Row(now, "now"), *(Row(words, "next") for words in _without(left, [now]))]
            return JobProgress(status.request, True, understood, tuple(rows), self.question)
        if (last := status.last) is None or last is self._forgotten:
            return JobProgress(starting, starting is not None)
        rows, left = _rows(last.attempts, last.plan)
        rows += [Row(words, "left") for words in left if last.outcome is not Outcome.SUCCESS]
        return JobProgress(
            starting, starting is not None, understood, tuple(rows), None, last.outcome, last.reason
        )

    def _check_free(self) -> None:
        if self.running:
            raise InputError("a job is running; answer its question, or press Hold")

    def _is_moving(self) -> bool:
        return self.running or not self._loop.arm.resting

    def _begin(self, _: object) -> None:
        self._doing, self._is_pointed = None, self._starting == MOVE_THIS

    def _hear(self, answer: Answer, _: str | None) -> None:
        if isinstance(skill := answer.observation.skill, Skill):
            self._doing = skill.words

    def _confirm(self, question: str) -> bool:
        arm, agent = self._loop.arm, self.agent
        self._answer, self.question, end = None, question, arm.clock.now() + PATIENCE
        self._loop.wait(
            lambda: self._answer is not None or arm.interrupted or agent.cancelling or arm.clock.now() > end
        )
        self.question = None
        return bool(self._answer)


def _rows(attempts: Sequence[Step], plan: Sequence[str]) -> tuple[list[Row], list[str]]:
    """A row for each of the latest attempts, and the skills of the plan that are still to do."""
    rows = [
        Row(each.intent, "done" if each.success else "failed", each.observation)
        for each in attempts[-_SHOWN:]
    ]
    return rows, _without(plan, [each.intent for each in attempts if each.success])


def _without(skills: Sequence[str], done: Sequence[str]) -> list[str]:
    """Two things that look alike give two skills with the same words, so each counts once."""
    left = list(skills)
    for words in done:
        if words in left:
            left.remove(words)
    return left
