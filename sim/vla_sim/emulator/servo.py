"""One emulated STS3215: its registers, and the joint that it turns."""

import math

import numpy as np

from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.calibration import Motor
from vla_drivers.so101.protocol import CENTRE, RADIANS, TURN, Register, ServoAlarm
from vla_drivers.so101.setup import JAW_SETTINGS, SETTINGS
from vla_sim.emulator.switches import Switches
from vla_sim.servo import ServoMotor
from vla_sim.world import World

_ENCODER_ZEROS = (3650, 330, 250, 3200, 2150, 3900)  # each horn goes on at another angle
_FASTEST = 3000  # ticks a second
_ZERO_ERROR, _ONE_SIDED = 34, 246  # ticks: 3 degrees, and as in one owner's file
_GEAR_FRICTION, _IMMOVABLE = 0.1, 100.0  # Nm
_STALE = 400  # ticks
_SWEEP = 4.0  # seconds
_RAM, _READ_ONLY = slice(sts.TORQUE_ON.address, 80), slice(sts.POSITION.address, 80)
_FACTORY = {
    sts.HOMING_OFFSET: 0,
    sts.MIN_POSITION: 0,
    sts.MAX_POSITION: TURN - 1,
    sts.RETURN_DELAY: 250,
    sts.P_GAIN: 32,
    sts.D_GAIN: 32,
    sts.MAX_ACCELERATION: 50,
}


class EmulatedServo:
    """A servo as LeRobot leaves it, or by a switch as the factory does.

    Its gains and acceleration change nothing: it always moves as one with LeRobot's was measured to.
    """

    def __init__(self, world: World, number: int, switches: Switches) -> None:
        self.name, self._world, self._switches = sts.MOTORS[number - 1], world, switches
        self._joint, self._zero = (world.joints + world.fingers)[number - 1], _ENCODER_ZEROS[number - 1]
        low, high, self._effort = world.bullet.getJointInfo(world.arm, self._joint)[8:11]
        self._middle, self._reach = (low + high) / 2, (high - low) / 2
        self.motor, self.memory = self._calibration(number), bytearray(256)
        blank = "factory" in switches or "uncalibrated" in switches
        set_up = SETTINGS | (JAW_SETTINGS if self.name == "gripper" else {})
        set_up[sts.HOMING_OFFSET] = self.motor.homing_offset
        set_up[sts.MIN_POSITION], set_up[sts.MAX_POSITION] = self.motor.range_min, self.motor.range_max
        always = {
            sts.MODEL: sts.MODEL_NUMBER,
            sts.ID: 1 if "factory" in switches else number,
            sts.MAX_TORQUE: 1000,
        }
        for register, value in (always | (_FACTORY if blank else set_up)).items():
            self[register] = value
        self[sts.PHASE] = sts.MANY_TURNS if blank and number % 2 == 0 else 0  # only some come so
        self._eeprom = self.memory[:]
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
        data, readings = data[: len(self.memory) - address], self.memory[_READ_ONLY]
        self.memory[address : address + len(data)] = data
        self.memory[_READ_ONLY] = readings
        if not self[sts.LOCK]:
            self._eeprom = self.memory[:]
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
        position = 0 if self.has("wrap") else ticks - TURN * self._first_turn - self[sts.HOMING_OFFSET]
        self[sts.POSITION] = position if self[sts.PHASE] & sts.MANY_TURNS else position % TURN
        self[sts.SPEED] = round(min(max(speed / RADIANS, -_FASTEST), _FASTEST))
        self[sts.LOAD] = round(1000 * min(max(torque / self._effort, -1), 1)) if self[sts.TORQUE_ON] else 0
        self[sts.VOLTAGE] = 42 if self.has("voltage") else 74
        self[sts.TEMPERATURE] = 75 if self.has("heat") else 32
        self[sts.STATUS] = sum(alarm for alarm in ServoAlarm if self.has(str(alarm.name).lower()))

    def _calibration(self, number: int) -> Motor:
        """What its owner recorded."""
        half, zero, switches = math.ceil(self._reach / RADIANS), self._zero, self._switches
        if "zeros-off" in switches and self.name != "gripper":
            rng = np.random.default_rng([switches.seed, number])
            zero += int(rng.integers(-_ZERO_ERROR, _ZERO_ERROR, endpoint=True))
        past = _ONE_SIDED if "one-sided" in switches and self.name == "shoulder_pan" else half
        offset = int(sts.wrapped(zero - CENTRE))
        return Motor(
            id=number, drive_mode=0, homing_offset=offset, range_min=CENTRE - half, range_max=CENTRE + past
        )

    def _power_up(self, limp: bool) -> None:
        self.memory[:] = self._eeprom
        self.memory[_RAM] = bytes(_RAM.stop - _RAM.start)
        self[sts.LOCK], self[sts.TORQUE_LIMIT], self[sts.TORQUE_ON] = 1, self[sts.MAX_TORQUE], int(not limp)
        self._first_turn = (self._zero + round((self._state()[0] - self._middle) / RADIANS)) // TURN
        self.sense()
        holding = round((self._motor.holding_goal() - self._state()[0]) / RADIANS)
        self[sts.GOAL] = self[sts.POSITION] % TURN + (_STALE if limp else holding)

    def _state(self) -> tuple[float, float, object, float]:
        return self._world.bullet.getJointState(self._world.arm, self._joint)
