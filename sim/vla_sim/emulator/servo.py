"""One emulated STS3215: its registers, and the joint that it turns."""

import math

from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.calibration import Motor
from vla_drivers.so101.protocol import RADIANS, TURN, Alarm, Register
from vla_sim.emulator.switches import Switches
from vla_sim.servo import ServoMotor
from vla_sim.world import World

_ENCODER_ZEROS = (3650, 330, 250, 3200, 2150, 3900)  # each horn goes on at another angle
_CENTRE, _FASTEST = 2047, 3000  # ticks, and ticks a second
_GEAR_FRICTION, _IMMOVABLE = 0.1, 100.0  # Nm
_STALE = 400  # ticks
_SWEEP = 4.0  # seconds
_FIRST_READ_ONLY = sts.POSITION.address


class Servo:
    def __init__(self, world: World, number: int, switches: Switches) -> None:
        self.name, self._world, self._switches = sts.MOTORS[number - 1], world, switches
        self._joint, self._zero = (world.joints + world.fingers)[number - 1], _ENCODER_ZEROS[number - 1]
        low, high, self._effort = world.bullet.getJointInfo(world.arm, self._joint)[8:11]
        self._middle, self._reach = (low + high) / 2, (high - low) / 2
        half = math.ceil(self._reach / RADIANS)
        offset = (self._zero - _CENTRE + TURN // 2) % TURN - TURN // 2
        self.motor = Motor(
            id=number, drive_mode=0, homing_offset=offset, range_min=_CENTRE - half, range_max=_CENTRE + half
        )
        self.memory = bytearray(256)
        blank = "factory" in switches or "uncalibrated" in switches
        for register, value in {
            sts.MODEL: sts.MODEL_NUMBER,
            sts.ID: 1 if "factory" in switches else number,
            sts.HOMING_OFFSET: 0 if blank else offset,
            sts.MIN_POSITION: 0 if blank else self.motor.range_min,
            sts.MAX_POSITION: TURN - 1 if blank else self.motor.range_max,
            sts.MAX_TORQUE: 1000,
        }.items():
            self[register] = value
        self._eeprom = self.memory[: sts.TORQUE_ON.address]
        self._motor = ServoMotor(world, self._joint)
        self._held_at: float | None = None
        self._power_up(limp=blank or "limp" in switches)

    def __getitem__(self, register: Register) -> int:
        return register.decode(self.memory)

    def __setitem__(self, register: Register, value: int) -> None:
        self.memory[register.address : register.address + register.size] = register.encode(value)

    def has(self, switch: str) -> bool:
        return f"{switch}={self.name}" in self._switches

    def angle(self, position: int) -> float:
        """The joint's angle at which it reads `position`."""
        return self._middle + (position - (self._zero - self[sts.HOMING_OFFSET]) % TURN) * RADIANS

    def write(self, address: int, data: bytes) -> None:
        data = data[: max(_FIRST_READ_ONLY - address, 0)]
        self.memory[address : address + len(data)] = data
        if not self[sts.LOCK]:
            self._eeprom = self.memory[: sts.TORQUE_ON.address]
        if address <= sts.GOAL.address < address + len(data) and "goal-powers" in self._switches:
            self[sts.TORQUE_ON] = 1

    def act(self) -> None:
        """From the registers to the motor."""
        world, bullet = self._world, self._world.bullet
        if self.has("brown-out"):
            self._switches.turn(f"brown-out={self.name}", False)
            self._power_up(limp="limp" in self._switches)
        if self.has("blocked"):
            self._held_at = self._state()[0] if self._held_at is None else self._held_at
            self._motor.resist(_IMMOVABLE)
        elif self[sts.TORQUE_ON]:
            self._held_at = None
            self._motor.drive(
                self.angle(min(max(self[sts.GOAL], self[sts.MIN_POSITION]), self[sts.MAX_POSITION])),
                self._effort * self[sts.TORQUE_LIMIT] / 1000,
                (self[sts.GOAL_SPEED] or _FASTEST) * RADIANS,
            )
        else:
            self._held_at = None
            self._motor.resist(_GEAR_FRICTION)
        if not self[sts.TORQUE_ON] and "by-hand" in self._switches:
            sweep = self._middle + self._reach * math.sin(2 * math.pi * world.now() / _SWEEP)
            bullet.resetJointState(world.arm, self._joint, sweep)
            self._held_at = sweep

    def sense(self) -> None:
        """From the joint to the registers."""
        if self.has("frozen"):
            return
        angle, speed, _, torque = self._state()
        if self._held_at is not None:  # it strains in proportion to how far off its goal is
            angle, torque = self._held_at, 20 * self._effort * (self.angle(self[sts.GOAL]) - angle)
        ticks = self._zero + round((angle - self._middle + 0.5 * self.has("jump")) / RADIANS)
        self[sts.POSITION] = 0 if self.has("wrap") else (ticks - self[sts.HOMING_OFFSET]) % TURN
        self[sts.SPEED] = round(min(max(speed / RADIANS, -_FASTEST), _FASTEST))
        self[sts.LOAD] = round(1000 * min(max(torque / self._effort, -1), 1)) if self[sts.TORQUE_ON] else 0
        self[sts.VOLTAGE], self[sts.TEMPERATURE] = (
            42 if self.has("voltage") else 74,
            75 if self.has("heat") else 32,
        )
        self[sts.STATUS] = sum(alarm for alarm in Alarm if self.has(str(alarm.name).lower()))

    def _power_up(self, limp: bool) -> None:
        self.memory[:] = self._eeprom.ljust(256, b"\0")
        self[sts.LOCK], self[sts.TORQUE_LIMIT], self[sts.TORQUE_ON] = 1, self[sts.MAX_TORQUE], int(not limp)
        self.sense()
        holding = round((self._motor.holding_goal() - self._state()[0]) / RADIANS)
        self[sts.GOAL] = self[sts.POSITION] + (_STALE if limp else holding)

    def _state(self) -> tuple[float, float, object, float]:
        return self._world.bullet.getJointState(self._world.arm, self._joint)
