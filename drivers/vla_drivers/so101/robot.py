"""The SO-101 as a `Robot`. A servo has no watchdog, and keeps its last goal."""

import math

import numpy as np

from vla_drivers.protocols import Clock, RobotFault, is_gripping
from vla_drivers.rig import Rig
from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.bus import Bus
from vla_drivers.so101.calibration import Calibration, Motor, jaw_travel
from vla_drivers.so101.joints import shrunk_to, zeros_of
from vla_drivers.so101.protocol import RADIANS, Packet, ServoAlarm
from vla_drivers.so101.servo import FIRST, LAST, Servo
from vla_drivers.so101.setup import configure
from vla_safety.errors import InputError
from vla_safety.types import Array, Command, JointState, Reason, Stop

SLOW_ADAPTER = "plug it straight into the computer, not through WSL, set an FTDI's latency timer to 1 ms"

_JAW_SPEED = 2.5  # radians a second
_PROMPT = 0.003  # seconds of latency that no adapter is blamed for
_GRIPPING = ServoAlarm.OVERLOAD | ServoAlarm.CURRENT  # no fault in a gripper that holds something


class So101:
    """The SO-101's driver. Connecting checks the servos against the calibration, and writes nothing."""

    def __init__(
        self, bus: Bus, calibration: Calibration, rig: Rig, clock: Clock, patience: float = 0.006
    ) -> None:
        if rig.chain.names != sts.MOTORS[:-1]:
            raise InputError(
                f"the so101 driver needs the joints {', '.join(sts.MOTORS[:-1])}; set robot: so101"
            )
        for name, motor in calibration.items():
            if problem := mismatch(bus, motor):
                raise InputError(f"{name} (servo {motor.id}) {problem}")
        if problem := too_slow(bus, rig):
            raise InputError(problem)
        if shrunk_to(calibration, rig).robot.joints != rig.robot.joints:
            raise InputError("the rig's ranges are wider than this calibration's; load the rig again")
        self._bus, self._rig, self._clock, self._patience = bus, rig, clock, patience
        self._servos = [Servo(n, m, bus.get(m.id, sts.POSITION), clock.now()) for n, m in calibration.items()]
        self._zeros = zeros_of(calibration, rig.config.connection.zeros)
        jaw, travel = calibration["gripper"], jaw_travel(rig) / RADIANS
        self._closed, self._travel = (jaw.range_max, -travel) if jaw.drive_mode else (jaw.range_min, travel)
        self._grip: float | None = None  # as last commanded
        self._agreement = 0.0  # of all loads so far with the way to their goals

    def read(self) -> JointState:
        servos, limits, jaw = self._servos, self._rig.limits, self._servos[-1]
        replies, age = self._ask()
        now, timeout = self._clock.now(), limits.state_timeout - limits.tick / 2
        faults = [
            servo.update(reply, now - age)
            if (reply := replies.get(servo.motor.id))
            else servo.miss(now, timeout)
            for servo in servos
        ]
        if not replies and any(faults):
            faults = [Stop(Reason.STATE_TIMEOUT, "no servo answers; check the cable and the power")]
        for servo in servos:
            if alarms := servo.alarms & ~_GRIPPING if servo is jaw else servo.alarms:
                faults.append(servo.stop(Reason.OVERLOAD, f"reports {alarms.describe()}"))
        joints = self._angles([servo.position for servo in servos[:-1]])
        goal = self._angles([s.position if s.goal is None else s.goal for s in servos[:-1]])
        state = JointState(
            time=min(servo.heard for servo in servos),
            joints=joints,
            gripper=self._opening(jaw.position),
            load=self._load(goal - joints),
            gripping=jaw.goal is not None
            and is_gripping(self._opening(jaw.goal), self._opening(jaw.position)),
            goal=goal,
        )
        if fault := next(filter(None, faults), None):
            raise RobotFault(fault, state)
        return state

    def _load(self, to_goal: Array) -> Array:
        """The maker does not say which way a load's sign points. But servos push toward their goals."""
        load = np.array([servo.load for servo in self._servos[:-1]])
        self._agreement += float(load @ to_goal)
        return load if self._agreement >= 0 else -load

    def write(self, command: Command) -> None:
        jaw = self._servos[-1]
        goals = dict(
            zip(self._servos, (command.joints / RADIANS + self._zeros).round().tolist(), strict=False)
        )
        # Until it is told something new, the jaw stays as it was found: wide open, or gripping.
        if self._grip is not None and command.gripper != self._grip:
            wanted = round(self._closed + command.gripper * self._travel)
            self._jaw_goal = min(max(wanted, jaw.motor.range_min), jaw.motor.range_max)
        self._grip = command.gripper
        goals[jaw] = jaw.position if jaw.alarms & ~_GRIPPING else self._jaw_goal
        if heeded := {servo.motor.id: int(goal) for servo, goal in goals.items() if servo.obeys}:
            self._bus.send(sts.GOAL, heeded)

    def engage(self) -> None:
        """A servo may hold a stale goal, and a goal may itself turn the torque on. Hence this order."""
        bus, speeds = self._bus, [*self._rig.limits.velocity, _JAW_SPEED]
        sags = [*(self._rig.robot.joints[name].sag for name in sts.MOTORS[:-1]), math.inf]  # a grip stays
        for servo in self._servos:
            if not servo.obeys:
                configure(bus, servo.name, servo.motor.id)
        for servo, speed, sag in zip(self._servos, speeds, sags, strict=True):
            if servo.obeys:
                continue
            number, is_jaw = servo.motor.id, servo is self._servos[-1]
            goal = self._holding_goal(servo, sag)
            servo.goal_speed = math.ceil(speed / RADIANS)
            bus.set(
                number, sts.TORQUE_LIMIT, round(1000 * (self._rig.config.connection.grip if is_jaw else 1))
            )
            bus.set(number, sts.GOAL_SPEED, servo.goal_speed)
            bus.set(number, sts.ACCELERATION, 254)  # the gate shapes the motion
            bus.set(number, sts.GOAL, goal)
            bus.set(number, sts.TORQUE_ON, 1)
            servo.obeys = True
            if is_jaw:
                self._jaw_goal, self._grip = goal, None
        for servo in self._servos:
            servo.position, servo.heard = bus.get(servo.motor.id, sts.POSITION) % sts.TURN, self._clock.now()

    def release(self) -> None:
        for servo in self._servos:
            servo.obeys = False
        self._bus.send(sts.TORQUE_ON, {servo.motor.id: 0 for servo in self._servos})
        for servo in self._servos:
            self._bus.set(servo.motor.id, sts.TORQUE_ON, 0)

    def _ask(self) -> tuple[dict[int, Packet], float]:
        """The servos' replies, and their age. A slow adapter's are not waited for, but taken a tick later."""
        bus, ids = self._bus, [servo.motor.id for servo in self._servos]
        try:
            if bus.latency > self._patience / 2:
                return bus.stream(ids, FIRST, LAST), bus.latency
            return bus.poll(ids, FIRST, LAST, self._patience), 0.0
        except OSError:
            return {}, 0.0

    def _holding_goal(self, servo: Servo, sag: float) -> int:
        """A servo that is powered keeps a goal that it only sags from. A new one would let it sag again."""
        position, goal, powered = (
            self._bus.get(servo.motor.id, register) for register in (sts.POSITION, sts.GOAL, sts.TORQUE_ON)
        )
        position %= sts.TURN
        return goal if powered and abs(goal - position) * RADIANS <= sag else position

    def _angles(self, positions: list[int]) -> Array:
        angles: Array = (np.array(positions) - self._zeros) * RADIANS
        return angles

    def _opening(self, position: int) -> float:
        return min(max((position - self._closed) / self._travel, 0.0), 1.0)


def mismatch(bus: Bus, motor: Motor, command: str = "vla calibrate") -> str | None:
    """How a servo differs from its calibration, and what to do about it."""
    if (model := bus.get(motor.id, sts.MODEL)) != sts.MODEL_NUMBER:
        return f"is model {model}, not an STS3215; check the ids"
    registers = sts.HOMING_OFFSET, sts.MIN_POSITION, sts.MAX_POSITION, sts.MODE
    found = [bus.get(motor.id, register) for register in registers]
    if found != (wanted := [motor.homing_offset, motor.range_min, motor.range_max, 0]):
        return (
            f"has the offset, limits and mode {found}, and the calibration {wanted}; "
            f"name this arm's own calibration, or run `{command}`"
        )
    return None


def too_slow(bus: Bus, rig: Rig) -> str | None:
    """Whether an adapter makes readings so old that two missed in a row would stop the arm, and the cure."""
    needed = bus.latency + 2.5 * rig.limits.tick
    if bus.latency <= _PROMPT or needed <= rig.limits.state_timeout:
        return None
    return (
        f"the USB adapter's latency is {bus.latency * 1e3:.0f} ms, which would stop the arm; "
        f"{SLOW_ADAPTER}, or raise limits.state_timeout to {needed + rig.limits.tick:.2f}"
    )
