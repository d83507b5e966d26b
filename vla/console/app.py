"""`vla teleop` with a person: opens the rig, the controls and the console, and ticks until Ctrl+C."""

import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vla.agent.agent import Agent
from vla.agent.assembly import Parts
from vla.console._jobs import Jobs
from vla.console._recorder import Recorder
from vla.console._server import Console
from vla.console._status import Status
from vla.console.panel import Panel
from vla.data.recording import FPS, features, provenance
from vla.data.writer import DatasetWriter
from vla.hardware._run import devices
from vla.pool import all_cores
from vla.runtime._session import Session
from vla.runtime.inference import ThreadedInference
from vla.runtime.log import RunLog, new_log_file
from vla.runtime.monitor import usual_seconds
from vla.runtime.preprocess import fit_image
from vla.runtime.types import Policy
from vla_drivers.arm import GatedArm
from vla_drivers.clock import prompt_threads
from vla_drivers.hardware import open_leader
from vla_drivers.protocols import Camera, Frame
from vla_drivers.rig import CameraConfig, Rig

if TYPE_CHECKING:
    from vla_sim.scene import Scene

_VIEW_WIDTH = 640  # pixels, at most, for people to drive by


@dataclass(frozen=True)
class Options:
    instruction: str
    listener: socket.socket
    log_folder: Path
    record: Path | None = None
    keys: bool = False
    leader: bool = False
    scene: "Scene | None" = None  # for a rig that is not real
    seed: int = 0
    parts: Parts | None = None  # for whole jobs
    client: Callable[[Agent], None] | None = None  # is given the agent on a thread; all ends when it does


@dataclass(frozen=True)
class _Station:
    arm: GatedArm
    cameras: Mapping[str, Camera]  # at the rig's size
    views: Mapping[str, Camera]
    new_scene: Callable[[], None] | None = None


def operate(rig: Rig, policy: Policy | None, options: Options, ready: Callable[[str], None]) -> None:
    """`ready` is told the console's address. Whatever may be refused is opened before the arm has power."""
    with ExitStack() as stack:
        if options.scene:
            from vla_sim.camera import as_recorded

            rig = as_recorded(rig, options.scene)
        writer = options.record and stack.enter_context(
            DatasetWriter(options.record, FPS, features(rig), provenance(rig))
        )
        if policy:
            policy.prepare("warm up")
        skills = options.parts and options.parts.skills(rig, policy)
        policy = skills or policy
        inference = stack.enter_context(closing(ThreadedInference(policy, rig))) if policy else None
        station = _open(rig, options, stack)
        arm = station.arm
        session = Session(arm, station.cameras, inference, usual_seconds(policy), preview=True)
        panel = Panel(session, stack.enter_context(open_leader(rig, arm.clock)) if options.leader else None)
        panel.new_scene, status = station.new_scene, Status(panel, station.views)
        panel.recorder = stack.enter_context(closing(Recorder(session, writer))) if writer else None
        panel.jobs = Jobs(session, skills, options.parts) if skills and options.parts else None
        if options.instruction:
            panel.instruct(None, options.instruction)  # nobody has the seat yet
        file = new_log_file(options.log_folder).open("xb")
        log = stack.enter_context(closing(RunLog(file, arm, options.instruction)))
        arm.listeners.append(log.tick)
        session.answer_listeners.append(log.answer)
        console = stack.enter_context(closing(Console(panel, status, options.listener)))
        with arm:
            console.open()
            ready(console.url)
            if options.keys:
                from vla.console.terminal import Terminal

                stack.enter_context(closing(Terminal(panel, status)))
            jobs, client = panel.jobs, options.client
            served = jobs.in_background(lambda: client(jobs.agent)) if jobs and client else None
            while not arm.interrupted and (served is None or served.is_alive()):
                session.tick()


def _open(rig: Rig, options: Options, stack: ExitStack) -> _Station:
    zoom = max(_VIEW_WIDTH // max((camera.width for camera in rig.config.cameras.values()), default=1), 1)
    if options.scene is None:
        return _through_drivers(rig, zoom, stack)

    import numpy as np

    from vla_sim._live import LiveClock, Mirror
    from vla_sim.arm import SimArm
    from vla_sim.emulator.emulator import Emulator
    from vla_sim.staging import rearrange
    from vla_sim.world import World

    world, rng = stack.enter_context(World(rig, options.scene)), np.random.default_rng(options.seed)
    if rig.config.connection.emulated:
        station = _through_drivers(stack.enter_context(Emulator(world)).rig, zoom, stack)
        return _Station(station.arm, station.cameras, station.views, lambda: rearrange(world, rng))
    small = stack.enter_context(closing(Mirror(world)))
    large = stack.enter_context(closing(Mirror(world, zoom=min(zoom, 3 if all_cores() > 2 else 2))))
    stack.enter_context(prompt_threads())
    arm = GatedArm(SimArm(world), LiveClock(world), rig, deliver_signals=False)
    arm.listeners += [small.update, large.update]
    return _Station(arm, small.cameras, large.cameras, lambda: rearrange(world, rng))


def _through_drivers(rig: Rig, zoom: int, stack: ExitStack) -> _Station:
    arm, views = stack.enter_context(devices(rig, zoom=zoom))
    return _Station(arm, {name: _Shrunk(views[name], c) for name, c in rig.config.cameras.items()}, views)


@dataclass(frozen=True)
class _Shrunk:
    camera: Camera
    size: CameraConfig

    def newest_time(self) -> float:
        return self.camera.newest_time()

    def read(self) -> Frame:
        frame = self.camera.read()
        return Frame(frame.time, fit_image(frame.image, self.size.height, self.size.width))
