"""The console with a person at it: controls, recorder and page on a station, until Ctrl+C."""

import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from vla.agent import Agent
from vla.agent.assembly import AgentParts
from vla.console._jobs import Jobs
from vla.console._recorder import RecordingControls
from vla.console._server import Console, new_token
from vla.console._status import PanelStatus
from vla.console.panel import Panel
from vla.data.recording import FPS, features, provenance
from vla.data.writer import DatasetWriter
from vla.runtime.watch import ARM, DeviceWatch
from vla.station import Station
from vla_drivers.hardware import open_leader

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConsoleOptions:
    """What a console offers, and where it listens."""

    listener: socket.socket
    instruction: str = ""
    record: Path | None = None
    keys: bool = False
    leader: bool = False
    parts: AgentParts | None = None  # for whole jobs
    client: Callable[[Agent], None] | None = None  # is given the agent on a thread; all ends when it does


def operate(station: Station, options: ConsoleOptions, ready: Callable[[str], None]) -> bool:
    """`ready` is told the console's address. Whatever may be refused is opened before the arm has power.

    A lost camera is reported, and a lost arm ends the console. Returns whether all were there at the end.
    """
    loop, arm, rig = station.loop, station.arm, station.rig
    with ExitStack() as stack:
        panel = Panel(loop, stack.enter_context(open_leader(rig, arm.clock)) if options.leader else None)
        panel.new_scene, status = station.rearrange, PanelStatus(panel, station.views)
        if options.record:
            writer = stack.enter_context(DatasetWriter(options.record, FPS, features(rig), provenance(rig)))
            panel.recorder = stack.enter_context(closing(RecordingControls(loop, writer)))
        jobs = panel.jobs = Jobs(station, options.parts) if options.parts else None
        if options.instruction:
            panel.instruct(None, options.instruction)  # nobody has the seat yet
        loop.preview()
        console = stack.enter_context(closing(Console(options.listener, new_token())))
        console.show(panel, status)
        watch = DeviceWatch(arm, station.cameras)
        stack.push(lambda _, error, __: station.close(error))  # the arm rests before anything is saved
        station.power()
        console.open()
        ready(console.url)
        if options.keys:
            from vla.console.terminal import Terminal

            stack.enter_context(closing(Terminal(panel, status)))
        client = options.client
        served = jobs.in_background(lambda: client(jobs.agent)) if jobs and client else None
        return _watch_until(lambda: arm.interrupted or bool(served and not served.is_alive()), station, watch)


def _watch_until(ended: Callable[[], bool], station: Station, watch: DeviceWatch) -> bool:
    told: set[str] = set()
    while ARM not in told and not ended():
        station.loop.wait(lambda: ended() or watch.lost.keys() != told)
        lost = watch.lost
        for device in lost.keys() - told:
            _LOG.error("error: %s", lost[device])
        told.clear()
        told.update(lost)
    return not told
