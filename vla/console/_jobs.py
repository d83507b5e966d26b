"""The agent at a panel: it works on a thread, and its questions go to whoever has the seat."""

import threading
from collections.abc import Callable
from typing import Any

from vla.agent.assembly import AgentParts
from vla.station import Station
from vla_safety.errors import InputError

PATIENCE = 120.0  # seconds; a question with no answer by then is answered no
_SHOWN = 6  # of the latest steps


class Jobs:
    """The console's agent, and the question that it is waiting on."""

    def __init__(self, station: Station, parts: AgentParts) -> None:
        self._loop, self.agent = station.loop, parts.agent(station, self._confirm)
        self._whole = parts.skills.takes == "text"
        self._question: str | None = None
        self._answer: bool | None = None

    @property
    def running(self) -> bool:
        return self.agent.status().request is not None

    def takes(self, text: str) -> bool:
        """A policy that takes any text gets all of it."""
        return not self._whole and self.agent.takes(text)

    def start(self, request: str) -> None:
        """The operator's own request, which needs no approval."""
        if self.running:
            raise InputError("a job is running; answer its question, or press Hold")
        self.in_background(lambda: self._run(request))

    def in_background(self, work: Callable[[], object]) -> threading.Thread:
        (thread := threading.Thread(target=work, name="agent", daemon=True)).start()
        return thread

    def answer(self, yes: bool) -> None:
        if self._question:
            self._answer = yes

    def describe(self) -> dict[str, Any]:
        status = self.agent.status()
        return {
            "request": status.request,
            "understood": status.understood,
            "steps": [vars(step) for step in status.attempts[-_SHOWN:]],
            "question": self._question,
            "ending": None
            if status.request or not status.last
            else f"{status.last.outcome.value}: {status.last.reason}",
        }

    def _run(self, request: str) -> None:
        try:
            self.agent.run_approved(request)
        except InputError as error:
            self._loop.notice = str(error)

    def _confirm(self, question: str) -> bool:
        arm = self._loop.arm
        self._answer, self._question, end = None, question, arm.clock.now() + PATIENCE
        self._loop.wait(lambda: self._answer is not None or arm.interrupted or arm.clock.now() > end)
        self._question = None
        return bool(self._answer)
