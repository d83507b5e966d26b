"""From a sentence to a plan, and from a plan to a job that carries it out."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from vla.agent.answers import answer
from vla.agent.choosing import Chooser, NotSeen, Which
from vla.agent.executor import Executor, Interrupted
from vla.agent.grounding import Grounding
from vla.agent.job import Budget, Job, Step
from vla.agent.memory import Memory, own_name
from vla.agent.planning import plan
from vla.agent.plans import Plan, Sighting, meanings_of
from vla.agent.routing import is_job
from vla.language import Definition, Meant, Name, Point, Pointed, Query, Question, Refusal, Request, Rewriter
from vla.perception.solids import SolidEyes
from vla.perception.table import Object, Table
from vla.runtime.result import Outcome
from vla_configs.solids import Solid


@dataclass(frozen=True)
class Order:
    """A sentence, what it was read as, and how that would be done on the table as it is."""

    text: str
    meant: Meant | None
    plan: Plan


class Dispatcher:
    """The agent's judgement: it reads a sentence, plans it on what it sees, and has a `Job` do it."""

    def __init__(
        self, executor: Executor, memory: Memory, budget: Budget, rewriter: Rewriter | None = None
    ) -> None:
        self._executor, self._memory, self._budget, self._rewriter = executor, memory, budget, rewriter
        self._working = False

    def takes(self, text: str) -> bool:
        executor = self._executor
        everyday = not isinstance(executor.eyes, SolidEyes)
        return (
            executor.station.loop.inference is None
            or bool(executor.held)
            or is_job(text, self._memory, everyday)
        )

    def look(self) -> list[Sighting]:
        taught = [each for each in self._memory.names.values() if isinstance(each, Name)]
        table = self._table([*taught, Name()] if taught else None)
        return list(self._sightings(table.bounds, table))

    def prepare(self, text: str, points: Sequence[Point] = ()) -> Order:
        planned = Plan()
        try:
            meant = self._memory.read(text, self._rewriter, points)
            if isinstance(meant, Definition):
                return Order(text, self._settled(meant), Plan(note=f"remember {meant.name!r}"))
            planned = Plan(note="; ".join(meant.notes), understood=meant.understood)
            return Order(text, meant, self._planned(meant, planned))
        except Refusal as why:
            choices = self._sightings(why.choices, why.table) if isinstance(why, Which) else ()
            asks = isinstance(why, Question)
            return Order(text, None, replace(planned, refusal=str(why), question=asks, choices=choices))

    def carry_out(
        self, order: Order, approved: bool, confirm: Callable[[str], bool], tell: Callable[[Step], None]
    ) -> tuple[Outcome, str]:
        """Unless it is `approved`, `confirm` is asked before any motion. `tell` gets each step as it ends."""
        meant, planned, executor = order.meant, order.plan, self._executor
        if meant is None:
            return Outcome.REFUSED, planned.refusal or ""
        if isinstance(meant, Query):
            return Outcome.ANSWERED, planned.answer or ""
        if isinstance(meant, Definition):
            assert not isinstance(meant.meaning, Pointed)
            return Outcome.SUCCESS, f"I will remember {self._memory.teach(meant.name, meant.meaning)!r}"
        if stopped := executor.station.stopped:
            return Outcome.STOPPED, str(stopped)
        self._memory.check_writable()  # before anything moves
        summary = "; ".join(filter(None, [planned.note, *planned.skills])) or "look, and check"
        if meant.rewritten and executor.rig.config.driver != "sim":
            approved = False  # the operator typed the sentence, but has not seen what the model made of it
        understood = ", then ".join(planned.understood)
        question = f"May the arm move, for {order.text!r}? Understood: {understood}. The plan: {summary}"
        if not (approved or confirm(question)):
            return Outcome.REFUSED, "the operator has not approved it"
        job, stops = Job(executor, self._memory, self._budget, confirm, tell), executor.stops
        self._working = True
        try:
            if meant.delay:
                job.wait(meant.delay)
            outcome, reason = job.standing(meant.goal, meant.timing) if meant.timing else job.once(meant.goal)
        except Interrupted as why:
            return Outcome.STOPPED, str(why)
        except Refusal as why:
            return Outcome.FAILED, str(why)
        finally:
            self._working = False
            executor.rest()
        if job.worked and executor.stops == stops and (first := executor.station.loop.first_job):
            first.passed()
        return outcome, reason

    def _table(self, names: Collection[Name] | None) -> Table:
        return self._executor.latest if self._working else self._executor.look(names)

    def _settled(self, taught: Definition) -> Definition:
        """With the thing that was pointed at: a solid by its kind, and any other by its looks."""
        if not isinstance(pointed := taught.meaning, Pointed):
            return taught
        table, name = self._table(None), own_name(taught.name)
        if not (found := table.covering(pointed.point, table.bounds)):
            raise Refusal(f"I see nothing {pointed}; point at the thing itself")
        if not (isinstance(kind := found[0].identity, Solid) or found[0].likeness):
            raise Refusal("I cannot take a close look while I work; teach it when this request has ended")
        return Definition(name, kind if isinstance(kind, Solid) else Name(name, found[0].likeness))

    def _planned(self, meant: Request | Query, planned: Plan) -> Plan:
        executor, view = self._executor, self._executor.view
        try:
            if isinstance(meant, Query):
                chooser = Chooser(self._table(list(meant.things.names())), view)
                return replace(planned, answer=answer(meant, chooser), meanings=meanings_of(chooser))
            for step in meant.goal.steps:
                executor.eyes.check(step)
            return self._rehearsed(meant, planned)
        except NotSeen as why:
            raise why.among(self._table(None)) from None

    def _rehearsed(self, request: Request, planned: Plan) -> Plan:
        table = self._table(request.goal.names())
        grounding = Grounding(table, self._executor.view, request.goal.points)
        try:
            steps = plan(grounding.stages(request.goal), table)
            skills = self._executor.rehearse(steps, table, request.goal.may_clear)
        except Refusal as why:
            if request.timing and not isinstance(why, Question):
                return planned  # a standing order waits for the table to change
            raise
        return replace(planned, skills=tuple(map(str, skills)), meanings=meanings_of(grounding))

    def _sightings(self, things: Iterable[Object], table: Table) -> tuple[Sighting, ...]:
        names = self._memory.names.items()
        called = {
            each: tuple(n for n, meant in names if meant in (each.identity, *each.names)) for each in things
        }
        return tuple(Sighting.of(each, table, self._executor.view, own) for each, own in called.items())
