"""Keeps the rig open. When a device goes, the whole rig is closed, and opened again once it is back."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from vla.agent import Agent
from vla.agent.connection import Controller
from vla.console._jobs import Jobs
from vla.console._server import Console
from vla.console._status import PanelStatus
from vla.console.daemon._events import Events
from vla.console.daemon._messages import DeviceHealth, Health
from vla.console.daemon._probe import missing_devices
from vla.console.daemon._queue import RequestQueue
from vla.console.panel import Panel
from vla.runtime.handoff import Control
from vla.runtime.watch import ARM, DeviceWatch, camera_device
from vla.station import Options, Station
from vla.text import one_line, without_passwords
from vla_drivers.protocols import Setup
from vla_safety.errors import InputError

_POLL, _RETRY = 0.02, 1.0  # seconds
_STALLED = 5.0  # seconds with no tick; arming takes less
_RIG = "rig"  # stands for a device, in a problem that is no one device's
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    """The rig, from one opening to its closing."""

    station: Station
    agent: Agent
    panel: Panel
    watch: DeviceWatch


class Supervisor:
    """The owner of the daemon's rig. One thread is in `run`; any may read `session` and ask for `health`."""

    def __init__(
        self, controller: Controller, setup: Setup, options: Options, queue: RequestQueue, events: Events
    ) -> None:
        self.session: Session | None = None
        self._controller, self._setup, self._options = controller, setup, replace(options, unarmed=True)
        self._rig, self._queue, self._events = controller.rig, queue, events
        self._problems: Mapping[str, str] = {}  # while there is no session
        self._told: Health | None = None
        self._said = ""

    def run(self, console: Console, ending: threading.Event, ready: Callable[[], None]) -> None:
        """Calls `ready` after the first try at the rig. Only a real one's devices are waited for."""
        first = True
        while not ending.is_set():
            with ExitStack() as stack:
                session = self._open(
                    stack, console, must=first and (self._rig.is_preset or not self._rig.is_real)
                )
                if first:
                    ready()
                first = False
                self._tell()
                if session:
                    self._attend(session, console, ending)
            ending.wait(_RETRY)

    def health(self) -> Health:
        session, problems = self.session, dict(self._problems)
        stop = session.station.stopped if session else "the rig is closed"
        if session:
            standby, problems = session.station.standby, dict(session.watch.lost)
            if standby and (fault := standby.fault):
                problems.setdefault(ARM, fault)
            if time.monotonic() - session.watch.ticked_at > _STALLED:
                problems[ARM] = "the control loop has stalled; restart the daemon"
        problems = {device: without_passwords(why) for device, why in problems.items()}

        def of(device: str) -> DeviceHealth:
            return DeviceHealth(ok=device not in problems, problem=problems.get(device))

        return Health(
            ok=bool(session) and not problems,
            armed=not stop,
            stopped=without_passwords(str(stop)) if stop else None,
            problems=list(problems.values()),
            arm=of(ARM),
            cameras={name: of(camera_device(name)) for name in self._rig.config.cameras},
        )

    def _open(self, stack: ExitStack, console: Console, must: bool) -> Session | None:
        if self._problems and self._rig.is_real and (missing := missing_devices(self._rig)):
            self._problems = missing
            return None
        try:
            with ExitStack() as opening:
                station = opening.enter_context(self._controller.open(self._setup, self._options))
                session, status = self._wire(station)
                if self._controller.parts:
                    session.agent.look()  # the first takes up its memory, which would make ticks late
                station.power()
                station.loop.wait(lambda: station.loop.handoff.control is Control.STOPPED)
                stack.enter_context(opening.pop_all())
        except (InputError, OSError) as error:
            if must:
                raise
            self._problems = (self._rig.is_real and missing_devices(self._rig)) or {_RIG: str(error)}
            return None
        self._queue.attach(session.agent, station.loop)
        console.show(session.panel, status)
        self.session = session
        return session

    def _wire(self, station: Station) -> tuple[Session, PanelStatus]:
        panel, parts = Panel(station.loop), self._controller.parts
        panel.new_scene, status = station.rearrange, PanelStatus(panel, station.views)
        panel.jobs = Jobs(station, parts) if parts else None
        agent = panel.jobs.agent if panel.jobs else self._controller.agent(station)
        return Session(station, agent, panel, DeviceWatch(station.arm, station.cameras)), status

    def _attend(self, session: Session, console: Console, ending: threading.Event) -> None:
        station, problems = session.station, {_RIG: "the daemon is ending"}
        assert station.loop.thread is not None
        try:
            while not (lost := session.watch.lost) and not (station.arm.interrupted or ending.wait(_POLL)):
                station.loop.thread.pause()
                self._queue.advance()
                self._tell()
            problems = dict(lost) or problems
        except OSError as error:  # from the driver, on the control thread
            problems = {ARM: f"the arm's driver has failed: {error}"}
        finally:
            if station.arm.interrupted:
                ending.set()
            station.stop(why := "; ".join(problems.values()))
            self._problems, self.session = problems, None
            self._tell()
            console.hide()
            session.agent.close()
            self._queue.detach(why)

    def _tell(self) -> None:
        """Each change goes to the event stream, and to standard error."""
        if (health := self.health()) == self._told:
            return
        self._told = health
        self._events.publish("health", health)
        if health.problems:
            news = "; ".join(health.problems)
        else:
            news = "armed" if health.armed else f"the rig is there, and not armed ({health.stopped})"
        if news != self._said:
            _LOG.warning("%s", one_line(news))
        self._said = news
