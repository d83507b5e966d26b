"""The agent's five tools."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from vla.agent.executor import Executor, Interrupted
from vla.agent.grounding import NotSeen, ground
from vla.agent.job import Budget, Job, Step
from vla.agent.memory import Memory
from vla.agent.planning import plan
from vla.agent.routing import is_job
from vla.language import Definition, Name, Question, Refusal, Request, Rewriter
from vla.perception.solids import SolidEyes
from vla.perception.table import Table
from vla.runtime.result import Outcome, Result

_ENDING = 5.0  # seconds


@dataclass(frozen=True)
class Sighting:
    name: str
    on: str  # a thing's name, or "table"
    sure: bool


@dataclass(frozen=True)
class Plan:
    skills: tuple[str, ...] = ()
    refusal: str | None = None
    question: bool = False  # the refusal asks what is meant
    note: str = ""  # how the request was taken, where that is more than its skills say
    understood: tuple[str, ...] = ()  # one line for each step of the request


@dataclass(frozen=True)
class Report:
    outcome: Outcome  # `success` only if the cameras show it
    reason: str
    plan: tuple[str, ...] = ()  # as it was at the start
    attempts: tuple[Step, ...] = ()
    steps: int = 0  # the policy's decisions
    understood: tuple[str, ...] = ()


@dataclass(frozen=True)
class Status:
    request: str | None  # that is running
    attempts: tuple[Step, ...]  # of that one, or of the last
    stopped: str | None  # why the arm is stopped; only a person can re-arm it
    last: Report | None
    understood: tuple[str, ...] = ()  # of that one, or of the last


class Agent:
    """A doer of whole jobs, from `connect`. While one thread is in `run`, others may call the rest."""

    def __init__(
        self,
        executor: Executor,
        memory: Memory,
        confirm: Callable[[str], bool],
        budget: Budget,
        rewriter: Rewriter | None = None,
    ) -> None:
        self.listeners: list[Callable[[Step], None]] = []
        self.plan_listeners: list[Callable[[Plan], None]] = []  # told before any motion
        self._understood: tuple[str, ...] = ()
        self._executor, self._memory = executor, memory
        self._confirm, self._budget, self._rewriter = confirm, budget, rewriter
        self._busy = threading.Lock()
        self._request: str | None = None
        self._attempts: list[Step] = []
        self._last: Report | None = None

    def look(self) -> list[Sighting]:
        """Nothing moves, so the arm may hide something."""
        table = self._table(None)
        return [
            Sighting(str(thing), str(table.on.get(thing) or "table"), thing not in table.doubtful)
            for thing in table.bounds
        ]

    def plan(self, request: str) -> Plan:
        """Nothing moves, and nothing is remembered."""
        return self._prepare(request)[1]

    def run(self, request: str) -> Report:
        """Returns when the request has ended. Raises `InputError` if it is empty or too long."""
        return self._run(request, approved=self._executor.rig.config.driver == "sim")

    def run_approved(self, request: str) -> Report:
        """As `run`, for a request that the operator has typed, and need not be asked about."""
        return self._run(request, approved=True)

    def status(self) -> Status:
        stop = self._executor.station.stopped
        return Status(
            self._request, tuple(self._attempts), str(stop) if stop else None, self._last, self._understood
        )

    def stop(self) -> None:
        """The emergency stop. Nothing here can undo it."""
        self._executor.station.stop("the agent was told to stop")

    def takes(self, request: str) -> bool:
        """Whether this is a job, and not one instruction for the station's own policy."""
        executor = self._executor
        everyday = not isinstance(executor.eyes, SolidEyes)
        return executor.station.loop.inference is None or is_job(request, self._memory, everyday)

    def close(self) -> None:
        """A request that another thread is still running must not outlive the rig."""
        if self._busy.locked():
            self.stop()
        self._busy.acquire(timeout=_ENDING)

    def _run(self, request: str, approved: bool) -> Report:
        if not self._busy.acquire(blocking=False):
            return Report(Outcome.REFUSED, "another request is running; wait for it, or stop it")
        try:
            meant, planned = self._prepare(request)
            self._request, self._attempts, before = request, [], self._executor.decisions
            self._understood = planned.understood
            for listener in self.plan_listeners:
                listener(planned)
            outcome, reason = self._carry_out(meant, planned, approved)
            decisions = self._executor.decisions - before
            self._last = Report(
                outcome, reason, planned.skills, tuple(self._attempts), decisions, planned.understood
            )
            self._executor.station.record(Result(outcome, reason, self._last.steps))
            return self._last
        finally:
            self._request = None
            self._busy.release()

    def _table(self, names: Collection[Name] | None) -> Table:
        return self._executor.latest if self._request else self._executor.look(names)

    def _prepare(self, request: str) -> tuple[Request | Definition | None, Plan]:
        planned = Plan()
        try:
            meant = self._memory.read(request, self._rewriter)
            if isinstance(meant, Definition):
                return meant, Plan(note=f"remember {meant.name!r}")
            planned = Plan(note="; ".join(meant.notes), understood=meant.understood)
            return meant, replace(planned, skills=self._skills(meant))
        except Refusal as why:
            return None, replace(planned, refusal=str(why), question=isinstance(why, Question))

    def _skills(self, order: Request) -> tuple[str, ...]:
        for step in order.goal.steps:
            self._executor.eyes.check(step)
        table = self._table(order.goal.names())
        try:
            steps = plan(ground(order.goal, table), table)
            for each in steps:
                self._executor.check_access(each, table)
            return tuple(map(str, steps))
        except Refusal as why:
            if order.timing and not isinstance(why, Question):
                return ()  # a standing order waits for the table to change
            if isinstance(why, NotSeen) and (seen := dict.fromkeys(map(str, self._table(None).bounds))):
                raise Refusal(f"{why}; I see: {', '.join(seen)}") from None
            raise

    def _carry_out(
        self, meant: Request | Definition | None, planned: Plan, approved: bool
    ) -> tuple[Outcome, str]:
        if meant is None:
            return Outcome.REFUSED, planned.refusal or ""
        if isinstance(meant, Definition):
            return Outcome.SUCCESS, f"I will remember {self._memory.teach(meant.name, meant.meaning)!r}"
        if stopped := self.status().stopped:
            return Outcome.STOPPED, stopped
        self._memory.check_writable()  # before anything moves
        summary = "; ".join(filter(None, [planned.note, *planned.skills])) or "look, and check"
        if meant.rewritten and self._executor.rig.config.driver != "sim":
            approved = False  # the operator typed the sentence, but has not seen what the model made of it
        understood = ", then ".join(planned.understood)
        question = f"May the arm move, for {self._request!r}? Understood: {understood}. The plan: {summary}"
        if not (approved or self._confirm(question)):
            return Outcome.REFUSED, "the operator has not approved it"
        executor, stops = self._executor, self._executor.stops
        job = Job(executor, self._memory, self._budget, self._confirm, self._tell)
        try:
            if meant.delay:
                job.wait(meant.delay)
            outcome, reason = job.standing(meant.goal, meant.timing) if meant.timing else job.once(meant.goal)
        except Interrupted as why:
            return Outcome.STOPPED, str(why)
        except Refusal as why:
            return Outcome.FAILED, str(why)
        finally:
            executor.rest()
        worked = executor.stops == stops and any(step.success for step in self._attempts)
        if worked and (first := executor.station.loop.first_job):
            first.passed()
        return outcome, reason

    def _tell(self, step: Step) -> None:
        self._attempts.append(step)
        for listener in self.listeners:
            listener(step)
