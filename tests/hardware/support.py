"""Real drivers on real ptys and sockets, with time stepped by hand so that bounds are exact."""

import json
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, SHARED, VLA, StillCamera, Table
from vla_drivers._ur5e import Ur5e
from vla_drivers.arm import GatedArm
from vla_drivers.rig import load_rig
from vla_drivers.so101.bus import Bus
from vla_drivers.so101.calibration import read_calibration
from vla_drivers.so101.robot import So101
from vla_sim.audit import Audit
from vla_sim.emulator.emulator import device_for, switches_for
from vla_sim.scene import Scene
from vla_sim.world import World

OFFICIAL = SHARED / "so101"
needs_official = pytest.mark.skipif(
    not OFFICIAL.is_dir(), reason="the SO-101's files are not beside this checkout"
)
# Nearly as the SO-101 lies with its power off. Any further, and the emulator's boxes overlap.
FOLDED = np.array([0.0, -1.78, 1.4, 1.15, 0.0])
# For tests on the real clock, which a busy machine must not fail.
LENIENT = dict.fromkeys(("command_timeout", "state_timeout", "camera_timeout", "load_time"), 5.0)
LENIENT |= {"tracking_error": 0.9}


@cache
def wide(kind):
    """With a workspace that is never in the way, a keep-out box and a 2 mm plate."""
    return load_rig(str(ROOT / "benchmarks" / f"hostile-{kind}.yaml"))


class Wired(Table):
    """As `Table`, but its goals are those of the emulator's wire log. It is its own clock."""

    def __init__(self, kind, *switches, rig=None, start=None, scene=None, connect=True):
        self.rig, self._stack = rig or wide(kind), ExitStack()
        self.world = self._stack.enter_context(World(self.rig, scene or Scene(())))
        self.world.place_arm(self.rig.home if start is None else start)
        if kind == "so101":  # an adapter's latency is in real time, which this clock does not count
            switches = (*switches, "fast-adapter")
        self.switches, self.camera = switches_for(self.rig, switches), StillCamera(self.world)
        self.device = self._stack.enter_context(closing(device_for(self.world, self.switches)))
        self.audit, self.now, self.turn = Audit(self.world, self.device), self.world.now, self.switches.turn
        self.robot = None
        if connect:
            self.connect().arm()

    def bus(self):
        return self._stack.enter_context(closing(Bus(self.device.connection["port"])))

    def connect(self, calibration=None):
        if self.rig.config.driver == "so101":
            calibration = calibration or read_calibration(Path(self.device.connection["calibration"]))
            self.robot = So101(self.bus(), calibration, self.rig, self, patience=0.05)
        else:
            connection = self.rig.config.connection.model_copy(update=self.device.connection)
            self.robot = self._stack.enter_context(closing(Ur5e(self.rig.connected(connection), self)))
        self.arm = GatedArm(self.robot, self, self.rig)
        self.arm.listeners.append(lambda _: self.audit.watch())
        return self.arm

    def sleep_until(self, deadline):
        self.world.sleep_until(deadline)
        if isinstance(self.robot, Ur5e):  # its packets come in real time
            mute = any(switch in self.switches for switch in ("frozen", "unplugged", "reset"))
            end = time.monotonic() + (0.005 if mute else 2)
            while self.robot._receiver.getTimestamp() != self.now() and time.monotonic() < end:
                time.sleep(0.0005)

    def wait(self, seconds):
        """Let time pass with no commands, and say where the joints then are."""
        self.sleep_until(self.now() + seconds)
        return self.world.measure()[0]

    def close(self):
        self._stack.close()

    @property
    def goals(self):
        return self.audit.goals

    @property
    def times(self):
        return np.array([when for when, _ in self.device.goals])

    def braking_from(self, seconds):
        """When, after `seconds`, the last joint's goals first fall visibly short of their pace, or end."""
        first = np.searchsorted(self.times, seconds - 1e-9) - 1
        goals = self.goals[:, -1]
        pace = (goals[first] - goals[first - 4]) / 4
        short = (
            goals[first] + pace * np.arange(len(goals) - first) - goals[first:]
            > 2 * self.device.resolution + 1e-6
        )
        return self.times[first + short.argmax()] if short.any() else self.times[-1] + self.rig.limits.tick

    def cruise(self, then=None):
        """Bring the last joint to full speed, do something, and go on. Returns the time of that."""
        target, self.stopped_at = self.rig.home + 2 * np.eye(len(self.rig.home))[-1], []
        self.arm.listeners.append(lambda tick: self.arm.stopped and self.stopped_at.append(tick.time))
        self.drive(target, 25)
        began = self.now()
        if then:
            self.turn(then) if isinstance(then, str) else then()
        for _ in range(90):
            self.drive(target, 1)
            if self.arm.stopped and self.arm.resting:
                break
        return began


@contextmanager
def emulating(kind, folder, *options, **limits):
    """`vla emulate` in a process of its own. Yields it, and a rig file with lenient limits."""
    command = [*VLA, "emulate", kind, "--out", folder / "emulator.yaml", "--json", *options]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        try:
            assert json.loads(process.stdout.readline())["rig"] == str(folder / "emulator.yaml")
            (folder / "rig.yaml").write_text(
                json.dumps({"extends": "emulator.yaml", "limits": LENIENT | limits})
            )
            yield process, folder / "rig.yaml"
        finally:
            process.terminate()
    assert process.returncode == 0
