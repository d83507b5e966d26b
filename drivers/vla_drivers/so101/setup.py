"""Tabletop up an SO-101: its servos' ids, and their ranges. No goal is ever sent."""

import numpy as np

from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.bus import Bus
from vla_drivers.so101.calibration import Calibration, Motor
from vla_drivers.so101.protocol import MOTORS, TURN
from vla_safety.errors import InputError

IDS = {name: number for number, name in enumerate(MOTORS, 1)}
_CENTRE = TURN // 2 - 1
_SCAN_PATIENCE, _SWEEP_PATIENCE = 0.01, 0.05  # seconds


def assign_id(bus: Bus, name: str) -> None:
    """Give the only servo on the bus the id of the motor `name`."""
    found = [number for number in range(sts.BROADCAST) if bus.ping(number, _SCAN_PATIENCE)]
    if len(found) != 1:
        answered = f"servos {', '.join(map(str, found))} answer" if found else "no servo answers"
        raise InputError(f"{answered}; connect the {name} servo alone, with the power on")
    if found != [IDS[name]]:
        bus.set(found[0], sts.LOCK, 0)
        bus.send(sts.ID, {found[0]: IDS[name]})
        bus.set(IDS[name], sts.LOCK, 1)


def go_limp(bus: Bus) -> None:
    for number in IDS.values():
        bus.set(number, sts.TORQUE_ON, 0)


class Ranges:
    """Follows the joints while a person moves them. It writes nothing."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._ids = bus, list(IDS.values())
        self._offsets = np.array([bus.get(number, sts.HOMING_OFFSET) for number in self._ids])
        self._start = self._offsets + [bus.get(number, sts.POSITION) for number in self._ids]
        self._now = self._low = self._high = self._start  # encoder ticks, counted on past a whole turn

    def follow(self) -> None:
        replies = self._bus.poll(self._ids, sts.POSITION, sts.POSITION, _SWEEP_PATIENCE)
        if len(replies) == len(self._ids):
            read = [sts.POSITION.decode(replies[number].data, sts.POSITION.address) for number in self._ids]
            self._now = self._now + _wrapped(self._offsets + read - self._now)
            self._low, self._high = np.minimum(self._low, self._now), np.maximum(self._high, self._now)

    def calibration(self) -> Calibration:
        rows = zip(MOTORS, self._ids, self._start, self._low, self._high, strict=True)
        return {name: _centred(*row) for name, *row in rows}


def store(bus: Bus, calibration: Calibration) -> None:
    """Into the servos, which must be limp: a new offset would move one that holds a goal."""
    for motor in calibration.values():
        with bus.unlocked(motor.id):
            bus.set(motor.id, sts.MODE, 0)
            bus.set(motor.id, sts.HOMING_OFFSET, motor.homing_offset)
            bus.set(motor.id, sts.MIN_POSITION, motor.range_min)
            bus.set(motor.id, sts.MAX_POSITION, motor.range_max)


def _centred(number: int, start: int, low: int, high: int) -> Motor:
    """The offset puts the range in the middle of the encoder's turn, so that it never wraps in use."""
    if high - low >= TURN - 4:  # no end stops: the zero is where the joint began
        low, high = start - _CENTRE, start + _CENTRE
    middle = (low + high) // 2
    offset = max(int(_wrapped(np.array(middle - _CENTRE))), -_CENTRE)
    low, high = (int(end - middle + _CENTRE) for end in (low, max(high, low + 1)))
    return Motor(id=number, drive_mode=0, homing_offset=offset, range_min=low, range_max=high)


def _wrapped(ticks: np.ndarray) -> np.ndarray:
    return (ticks + TURN // 2) % TURN - TURN // 2
