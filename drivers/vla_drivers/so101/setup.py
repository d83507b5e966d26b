"""Sets an SO-101 up: its servos' ids, settings and ranges. No goal is ever sent."""

import numpy as np
from pydantic import ValidationError

from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.bus import Bus
from vla_drivers.so101.calibration import Calibration, Motor, has_wrapped
from vla_drivers.so101.joints import likely_zero
from vla_drivers.so101.protocol import CENTRE, MOTORS, TURN, wrapped
from vla_safety.errors import InputError

IDS = {name: number for number, name in enumerate(MOTORS, 1)}
# As LeRobot sets them. With the factory's, replies come late, starts are slow, and the arm shakes.
SETTINGS = {sts.RETURN_DELAY: 0, sts.MAX_ACCELERATION: 254, sts.P_GAIN: 16, sts.I_GAIN: 0, sts.D_GAIN: 32}
# These keep a gripper that holds something from burning out.
JAW_SETTINGS = {sts.MAX_TORQUE: 500, sts.MAX_CURRENT: 250, sts.OVERLOAD_TORQUE: 25}

_SWEEP_PATIENCE = 0.05  # seconds
_UNTURNED = 300  # ticks


def assign_id(bus: Bus, name: str) -> None:
    """Give the only servo on the bus the id of the motor `name`."""
    found = bus.scan()
    if len(found) != 1:
        answered = f"servos {', '.join(map(str, found))} answer" if found else "no servo answers"
        raise InputError(f"{answered}; connect the {name} servo alone, with the power on")
    if found != [IDS[name]]:
        bus.set(found[0], sts.LOCK, 0)
        bus.send(sts.ID, {found[0]: IDS[name]})
        bus.set(IDS[name], sts.LOCK, 1)


def configure(bus: Bus, name: str, number: int) -> None:
    """Give a servo the settings that it lacks. It keeps its torque and its goal."""
    one_turn = {sts.PHASE: bus.get(number, sts.PHASE) & ~sts.MANY_TURNS}
    for register, value in (SETTINGS | one_turn | (JAW_SETTINGS if name == "gripper" else {})).items():
        if bus.get(number, register) != value:
            bus.set(number, register, value)


def go_limp(bus: Bus) -> bool:
    """Says whether any servo had power."""
    powered = [bus.get(number, sts.TORQUE_ON) for number in IDS.values()]
    for number in IDS.values():
        bus.set(number, sts.TORQUE_ON, 0)
    return any(powered)


class Ranges:
    """The ranges through which a person has moved the joints so far. It writes nothing."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._ids = bus, list(IDS.values())
        self._offsets = np.array([bus.get(number, sts.HOMING_OFFSET) for number in self._ids])
        self._start = self._offsets + [bus.get(number, sts.POSITION) for number in self._ids]
        self._now = self._low = self._high = self._start  # encoder ticks, counted on past a whole turn

    def follow(self) -> None:
        replies = self._bus.poll(self._ids, sts.POSITION, sts.POSITION, _SWEEP_PATIENCE)
        if len(replies) == len(self._ids):
            read = [sts.POSITION.decode(replies[number].data, sts.POSITION.address) for number in self._ids]
            self._now = self._now + wrapped(self._offsets + read - self._now)
            self._low, self._high = np.minimum(self._low, self._now), np.maximum(self._high, self._now)

    def calibration(self) -> Calibration:
        rows = zip(MOTORS, self._ids, self._start, self._low, self._high, strict=True)
        return {name: _centred(name, *row) for name, *row in rows}


def stored_calibration(bus: Bus) -> Calibration | None:
    """What the servos hold, unless that is no calibration."""
    registers = {
        "homing_offset": sts.HOMING_OFFSET,
        "range_min": sts.MIN_POSITION,
        "range_max": sts.MAX_POSITION,
    }
    found = {}
    for name, number in IDS.items():
        values = {key: bus.get(number, register) for key, register in registers.items()}
        try:
            found[name] = Motor(id=number, drive_mode=0, **values)
        except ValidationError:
            return None
    return None if any(has_wrapped(*each) for each in found.items()) else found


def store(bus: Bus, calibration: Calibration) -> None:
    """Into the servos, which must be limp: a new offset would move one that holds a goal."""
    for name, motor in calibration.items():
        with bus.unlocked(motor.id):
            configure(bus, name, motor.id)
            bus.set(motor.id, sts.MODE, 0)
            bus.set(motor.id, sts.HOMING_OFFSET, motor.homing_offset)
            bus.set(motor.id, sts.MIN_POSITION, motor.range_min)
            bus.set(motor.id, sts.MAX_POSITION, motor.range_max)


def _centred(name: str, number: int, start: int, low: int, high: int) -> Motor:
    """The offset puts the zero in the middle of the encoder's turn, so that the range never wraps in use."""
    # With no end stops, or left alone as LeRobot has it, the wrist's zero is where it began.
    if high - low >= TURN - 4 or (name == "wrist_roll" and high - low < _UNTURNED):
        zero, low, high = start, start - CENTRE, start + CENTRE + 1
    else:
        zero = int(likely_zero(name, low, high, start) // 1)
    offset = max(int(wrapped(zero - CENTRE)), -CENTRE)
    low, high = (int(end - zero + CENTRE) for end in (low, max(high, low + 1)))
    return Motor(id=number, drive_mode=0, homing_offset=offset, range_min=low, range_max=high)
