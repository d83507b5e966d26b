"""An SO-101 leader arm as a `Teleop`. It is only read, and stays limp."""

import threading
import time

import numpy as np

from vla_drivers.protocols import Clock
from vla_drivers.rig import Rig
from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.bus import Bus
from vla_drivers.so101.calibration import Calibration
from vla_drivers.so101.joints import zeros_of
from vla_drivers.so101.robot import mismatch
from vla_safety.errors import InputError
from vla_safety.types import Array, Command, Decision

_POLL, _PATIENCE, _SILENCE = 0.008, 0.02, 0.1  # seconds
_JUMP = 0.6  # radians in one tick; more is a wrapped or faulty encoder, not a hand
_MENDING = 0.25  # the share of a joint's motion that goes to closing its offset
_DELIBERATE = 0.01  # radians; less is the encoder's flicker


def leader_port(rig: Rig) -> str:
    port = rig.config.connection.leader_port
    if rig.chain.names != sts.MOTORS[:-1]:
        raise InputError("a leader arm drives an SO-101 only; name such a --rig")
    if port is None or port == rig.config.connection.port:
        raise InputError("the rig does not say where the leader arm is; set connection.leader_port")
    return port


class Clutch:
    """A leader arm's link to the follower, which copies its motion from where both were, so nothing jumps.

    Poses are the joints and then the gripper. The offset shrinks only while the operator moves.
    """

    def __init__(self, leader: Array, follower: Array) -> None:
        self._offset, self._mended_at = follower - leader, leader

    def target(self, leader: Array) -> Array:
        moved = np.abs(leader - self._mended_at)
        moved[moved < _DELIBERATE] = 0.0
        self._offset -= self._offset.clip(-_MENDING * moved, _MENDING * moved)
        self._mended_at = np.where(moved, leader, self._mended_at)
        self._offset[-1] = np.clip(self._offset[-1], -leader[-1], 1 - leader[-1])
        return leader + self._offset


class Leader:
    """A thread reads it, so a slow reply never delays a tick. Silence or a jump opens the clutch."""

    def __init__(self, bus: Bus, calibration: Calibration, clock: Clock) -> None:
        for name, motor in calibration.items():
            if problem := mismatch(bus, motor, "vla calibrate leader"):
                raise InputError(f"the leader's {name} (servo {motor.id}) {problem}")
        for motor in calibration.values():  # only now is it sure not to be the follower, which would fall
            bus.set(motor.id, sts.TORQUE_ON, 0)
        self.problem = ""  # why the clutch last opened by itself
        self._bus, self._motors, self._clock = bus, list(calibration.values()), clock
        self._zeros = np.append(zeros_of(calibration, {}), calibration["gripper"].middle)
        self._heard: tuple[float, Array] = -np.inf, np.zeros(len(calibration))
        self._clutch: Clutch | None = None
        self._closing = False
        self._thread = threading.Thread(target=self._listen, name="leader", daemon=True)
        self._thread.start()

    @property
    def engaged(self) -> bool:
        return self._clutch is not None

    def engage(self, follower: Command) -> None:
        heard, self._last = self._heard
        if self._clock.now() - heard > _SILENCE:
            raise InputError("the leader arm does not answer; check its cable and its power")
        self._clutch, self.problem = Clutch(self._last, np.append(follower.joints, follower.gripper)), ""

    def read(self, now: float, last: Decision) -> Command | None:
        if self._clutch is None:
            return None
        heard, pose = self._heard
        if now - heard > _SILENCE or np.abs(pose - self._last)[:-1].max() > _JUMP:
            self._clutch, self.problem = None, "the leader arm went silent or jumped; check its cable"
            return None
        self._last, target = pose, self._clutch.target(pose)
        return Command(target[:-1], float(target[-1].clip(0, 1)))

    def let_go(self) -> None:
        self._clutch = None

    def close(self) -> None:
        self._closing = True
        self._thread.join()

    def _listen(self) -> None:
        motors, trigger = self._motors, self._motors[-1]
        while not self._closing:
            try:
                replies = self._bus.poll(
                    [motor.id for motor in motors], sts.POSITION, sts.POSITION, _PATIENCE
                )
            except OSError:
                replies = {}
            if len(replies) == len(motors):
                ticks = [sts.POSITION.decode(replies[m.id].data, sts.POSITION.address) for m in motors]
                pose = (np.mod(ticks, sts.TURN) - self._zeros) * sts.RADIANS
                pose[-1] = np.clip(
                    0.5 + pose[-1] / trigger.half_range / (-2 if trigger.drive_mode else 2), 0, 1
                )
                self._heard = self._clock.now(), pose
            time.sleep(_POLL)
