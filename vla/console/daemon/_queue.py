"""The daemon's requests, which run one at a time, in the order of their coming."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass

from vla.agent import Agent, Outcome, Report, Step
from vla.console.daemon._events import Events
from vla.console.daemon._journal import RequestJournal
from vla.console.daemon._messages import Body, RequestRecord
from vla.runtime.loop import ControlLoop
from vla_safety.errors import InputError

MOST_QUEUED = 32  # beside the one that runs
_WELL = (Outcome.SUCCESS, Outcome.UNVERIFIED, Outcome.ANSWERED)
_LOG = logging.getLogger(__name__)


class Conflict(InputError):
    """A request that cannot be taken as things stand."""


class QueueFull(InputError):
    """Too many requests are waiting."""


@dataclass(frozen=True)
class _Running:
    record: RequestRecord
    report: Future[Report]
    agent: Agent


class RequestQueue:
    """Each request is written down before it is taken, before it starts, and when it has ended.

    A request may count on those before it, as "open the gripper" does on a move. So when one does not end
    well, or anyone halts the arm, all that wait are cancelled. One thread calls `advance`, and any the rest.
    """

    def __init__(self, journal: RequestJournal, events: Events) -> None:
        self.journal, self._events, self._lock = journal, events, threading.Lock()
        self._waiting: deque[RequestRecord] = deque()
        self._running: _Running | None = None
        self._open: set[str] = set()
        self._arm: tuple[Agent, ControlLoop] | None = None
        self._halts = 0  # the loop's, when the queue was last empty
        for record in journal.unfinished():
            if record.state == "running":
                self._end(
                    record, Report(Outcome.STOPPED, "the daemon died while it ran; it may be partly done")
                )
            else:
                self._end(record, Report(Outcome.CANCELLED, "it never began: the daemon died"))

    def attach(self, agent: Agent, loop: ControlLoop) -> None:
        agent.listeners.append(self._tell)
        self._arm = agent, loop

    def detach(self, why: str) -> None:
        """Call once the arm has been stopped, and the agent closed."""
        with self._lock:
            self._arm = None
            if running := self._running:
                self._finish(
                    running,
                    _report_of(running.report) if running.report.done() else Report(Outcome.STOPPED, why),
                )
            self._drop_waiting(why)

    def is_open(self, name: str) -> bool:
        return name in self._open

    def names(self) -> tuple[str | None, list[str]]:
        """Of the request that runs, and of those that wait. It never waits for the disk."""
        running = self._running
        return running.record.id if running else None, [record.id for record in self._waiting.copy()]

    def find(self, name: str) -> RequestRecord | None:
        """One that is running has its progress."""
        record, running = self.journal.find(name), self._running
        if not (record and record.state == "running" and running and running.record.id == name):
            return record
        now = running.agent.status()
        return record.model_copy(
            update={"understood": now.understood, "plan": now.plan, "attempts": now.attempts}
        )

    def submit(self, name: str, body: Body) -> tuple[RequestRecord, bool]:
        """Gives the request's record, and whether it is new."""
        body.request()  # it raises for one that is malformed
        with self._lock:
            if known := self.find(name):
                if known.request != body:
                    raise Conflict(f"the id {name} belongs to another request; choose a new one")
                return known, False
            if self._arm is None:
                raise Conflict("the rig is not there, so the request was not taken; see /healthz")
            halts, stop = self._arm[1].halts, self._arm[1].arm.stopped
            if stop:
                raise Conflict(f"the request was not taken, since a person must first arm the arm ({stop})")
            if len(self._waiting) >= MOST_QUEUED:
                raise QueueFull(f"{MOST_QUEUED} requests are waiting; send this one again when one has ended")
            if not (self._running or self._waiting):
                self._halts = halts
            self._note(record := RequestRecord(id=name, request=body, received=time.time()))
            self._waiting.append(record)
            return record, True

    def hold(self) -> None:
        """Cancels what runs, at once: the disk may be slow. `cancel_all` should follow."""
        if arm := self._arm:
            arm[0].cancel(wait=False)

    def cancel(self, name: str) -> None:
        with self._lock:
            if self._running and self._running.record.id == name:
                self._running.agent.cancel(wait=False)
                self._drop_waiting(f"{name} was cancelled")
            elif record := next((each for each in self._waiting if each.id == name), None):
                self._waiting.remove(record)
                self._end(record, Report(Outcome.CANCELLED, "it never began: it was cancelled"))

    def cancel_all(self) -> None:
        with self._lock:
            self.hold()
            self._drop_waiting("it was cancelled")

    def advance(self) -> None:
        """Notes the end of the running request, if it has come, and starts the next."""
        with self._lock:
            if (running := self._running) and running.report.done():
                self._finish(running, _report_of(running.report))
            if self._arm is None or self._running or not self._waiting:
                return
            agent, loop = self._arm
            if loop.handoff.driven or agent.status().request:
                return self._drop_waiting("an operator has the arm, until they press Hold")
            if loop.halts != self._halts or loop.arm.stopped:
                return self._drop_waiting("the arm was stopped, held or taken over")
            self._note(
                record := self._waiting[0].model_copy(update={"state": "running", "started": time.time()})
            )
            self._running = _Running(record, agent.start_unattended(record.request.request()), agent)
            self._waiting.popleft()

    def _finish(self, running: _Running, report: Report) -> None:
        self._end(running.record, report)
        self._running = None
        if report.outcome not in _WELL:
            self._drop_waiting(
                f"{running.record.id}, which came before it, has the outcome {report.outcome.value}"
            )

    def _drop_waiting(self, why: str) -> None:
        while self._waiting:
            self._end(self._waiting.popleft(), Report(Outcome.CANCELLED, f"it never began: {why}"))

    def _end(self, record: RequestRecord, report: Report) -> None:
        told = {key: value for key, value in vars(report).items() if key in RequestRecord.model_fields}
        self._note(record.model_copy(update={"state": "ended", "ended": time.time(), **told}))

    def _note(self, record: RequestRecord) -> None:
        self.journal.keep(record)
        self._open.discard(record.id) if record.state == "ended" else self._open.add(record.id)
        self._events.publish("request", record)

    def _tell(self, step: Step) -> None:
        self._events.publish("step", {"id": self.names()[0], **vars(step)})


def _report_of(report: Future[Report]) -> Report:
    try:
        return report.result()
    except InputError as error:
        return Report(Outcome.FAILED, str(error))
    except Exception as error:  # a bug, or a policy's; the arm holds, and the daemon goes on
        _LOG.exception("a request has failed")
        return Report(Outcome.FAILED, f"it raised {error!r}; see the daemon's standard error")
