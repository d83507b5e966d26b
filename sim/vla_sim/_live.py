"""The simulator in real time.

PyBullet holds Python's lock while it draws, which would make ticks late. So cameras and the
window are *mirrors*: other processes that draw a copy of the world from shared memory.
"""

import multiprocessing
import os
import signal
import sys
import time
from types import ModuleType
from typing import Any

import numpy as np

from vla_drivers.protocols import Clock, Frame, Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim.camera import SimCamera
from vla_sim.scene import Scene
from vla_sim.world import World

_FRAME_PERIOD = 1 / 30
_MARKER_PERIOD = 0.1  # its frames are large, and drawing them all the time would starve the servos
_PROP_ROWS = 96, 336  # of a camera on the arm, and of a fixed one
_SLOTS = 8
_STILL = 1e-4  # metres or radians; far less than a pixel
_START_TIMEOUT, _HUNG = 60.0, 5.0
_CONTEXT = multiprocessing.get_context("spawn")


class PacedClock:
    """The world's time, held to the pace of `wall`. A busy machine slows it down, and trips no watchdog.

    It also waits for the cameras of `mirrors`, unless they have died or hung.
    """

    def __init__(self, world: World, wall: Clock, *mirrors: "Mirror | None") -> None:
        self._world, self._wall = world, wall
        self._origin = wall.now() - world.now()
        self._given_up_on = dict.fromkeys(filter(None, mirrors), -np.inf)

    def now(self) -> float:
        return self._world.now()

    def sleep_until(self, deadline: float) -> None:
        self._world.sleep_until(deadline)
        for mirror in self._given_up_on:
            self._await_frames(mirror)
        self._origin = max(self._origin, self._wall.now() - deadline - self._world.rig.limits.tick / 2)
        self._wall.sleep_until(self._origin + deadline)

    def _await_frames(self, mirror: "Mirror") -> None:
        oldest, end = self.now() - self._world.rig.limits.camera_timeout / 2, self._wall.now() + _HUNG
        while self._given_up_on[mirror] < (drawn := mirror.drawn_at) < oldest:
            if self._wall.now() > end or not mirror.process.is_alive():
                self._given_up_on[mirror] = drawn
            mirror.update()
            time.sleep(0.002)


class _Latest:
    """The newest of a stream of timed arrays. It has no lock, so a dead writer blocks nobody."""

    def __init__(self, example: np.ndarray) -> None:
        self._shape, self._dtype = example.shape, example.dtype
        self._data = _CONTEXT.RawArray("B", _SLOTS * example.nbytes)
        self._times, self._count = _CONTEXT.RawArray("d", _SLOTS), _CONTEXT.RawValue("q", 0)

    def put(self, when: float, value: np.ndarray) -> None:
        slot = (self._count.value + 1) % _SLOTS
        self._slots()[slot], self._times[slot] = value, when
        self._count.value += 1

    def newest_time(self) -> float:
        return float(self._times[self._count.value % _SLOTS])

    def get(self) -> tuple[float, Any]:
        slot = self._count.value % _SLOTS
        return self._times[slot], self._slots()[slot].copy()

    def _slots(self) -> np.ndarray:
        return np.frombuffer(memoryview(self._data), self._dtype).reshape(_SLOTS, *self._shape)


class _MirrorCamera(_Latest):
    def read(self) -> Frame:
        return Frame(*self.get())


class Mirror:
    """A process that draws the rig's cameras at 30 Hz, or with `gui` a window. Call `update` each tick.

    With a `zoom` its pictures are larger, for people and the action expert, and come 20 times a second.
    """

    def __init__(self, world: World, gui: bool = False, zoom: int = 1) -> None:
        if gui and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise InputError("--gui needs a display, and DISPLAY is not set; use --video to see the run")
        self._world, self._poses = world, _Latest(world.snapshot())
        rig = world.rig.zoomed(zoom)
        period = _MARKER_PERIOD if world.marker else _FRAME_PERIOD * min(zoom, 1.5)
        if world.scene.props:  # these take more pixels to tell apart
            rig = rig.with_cameras(lambda c: dict(c.at_height(max(c.height, _PROP_ROWS[c.link is None]))))
        shown = {} if gui else rig.config.cameras
        self.cameras = {
            n: _MirrorCamera(np.empty((c.height, c.width, 3), np.uint8)) for n, c in shown.items()
        }
        self.update()
        ready = _CONTEXT.RawValue("b", False)
        arguments = rig, world.scene, gui, period, self._poses, self.cameras, ready
        self.process = _CONTEXT.Process(target=_draw, args=arguments, daemon=True)
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:  # or the child would run the caller's script again
            self.process.start()
        finally:
            sys.modules["__main__"] = main
        deadline = time.monotonic() + _START_TIMEOUT
        while not ready.value:
            self.process.join(0.02)
            if not self.process.is_alive() or time.monotonic() > deadline:
                self.close()
                raise InputError(
                    "cannot open PyBullet's window or cameras; check the display, or use --video"
                )

    @property
    def drawn_at(self) -> float:
        """The world's time in the stalest camera's frame."""
        return min((camera.newest_time() for camera in self.cameras.values()), default=np.inf)

    def update(self, _: object = None) -> None:
        self._poses.put(self._world.now(), self._world.snapshot())

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def _draw(
    rig: Rig,
    scene: Scene,
    gui: bool,
    period: float,
    poses: _Latest,
    frames: dict[str, _MirrorCamera],
    ready: Any,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the window prints pages about OpenGL
    world, parent = World(rig, scene, gui), multiprocessing.parent_process()
    if gui:
        world.bullet.configureDebugVisualizer(world.bullet.COV_ENABLE_GUI, False)
        world.bullet.resetDebugVisualizerCamera(1.0, 65, -32, (0.45, 0, 0.12))
    cameras = {name: SimCamera(world, rig.config.cameras[name]) for name in frames}
    drawn, images = np.full_like(poses.get()[1], np.inf), dict[str, Image]()
    while parent is not None and parent.is_alive():
        started = time.monotonic()
        when, snapshot = poses.get()
        try:
            world.restore(snapshot)
        except world.bullet.failure:  # the window was closed
            return
        moved = np.abs(snapshot - drawn).max() > _STILL or scene.conditions.noise
        for name, camera in cameras.items():
            if moved:
                drawn, images[name] = snapshot, camera.read().image
            frames[name].put(when, images[name])
        ready.value = True
        time.sleep(max(started + period - time.monotonic(), 0.0))
