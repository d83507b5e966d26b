"""The STS3215's packets and registers: `FF FF id length code parameters checksum`, little-endian."""

import math
from enum import IntEnum, IntFlag
from typing import NamedTuple, TypeVar

from vla_safety.types import Array

BAUD, MODEL_NUMBER, BROADCAST = 1_000_000, 777, 0xFE
TURN, CENTRE = 4096, 2047  # ticks; a calibration makes the pose that is held as the middle read CENTRE
RADIANS = 2 * math.pi / (TURN - 1)  # for each tick, as LeRobot counts
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
BYTE = 10 / BAUD  # seconds on the wire
OVERHEAD = 6  # bytes of a packet that are not parameters

_HEADER = b"\xff\xff"
_LONGEST = 255 + 4
_Ticks = TypeVar("_Ticks", float, Array)


class Instruction(IntEnum):
    """What a request asks of a servo."""

    PING = 1
    READ = 2
    WRITE = 3
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


class ServoAlarm(IntFlag):
    """The error bits of a servo's reply."""

    VOLTAGE = 1
    SENSOR = 2
    HEAT = 4
    CURRENT = 8
    OVERLOAD = 32

    def describe(self) -> str:
        return " and ".join(str(alarm.name).lower() for alarm in ServoAlarm if alarm in self)


class Register(NamedTuple):
    """A value in a servo's memory."""

    address: int
    size: int = 1
    sign_bit: int | None = None  # with one, values are sign and magnitude

    def encode(self, value: int) -> bytes:
        sign = 1 << self.sign_bit if self.sign_bit and value < 0 else 0
        return (abs(value) | sign).to_bytes(self.size, "little")

    def decode(self, data: bytes | bytearray, first: int = 0) -> int:
        """From `data`, which starts at the address `first`."""
        value = int.from_bytes(data[self.address - first :][: self.size], "little")
        sign = 1 << self.sign_bit if self.sign_bit else 0
        return -(value ^ sign) if value & sign else value


# In EEPROM, which keeps a change only while LOCK is 0.
MODEL, ID = Register(3, 2), Register(5)
MIN_POSITION, MAX_POSITION = Register(9, 2), Register(11, 2)
MAX_TORQUE, HOMING_OFFSET, MODE = Register(16, 2), Register(31, 2, 11), Register(33)
RETURN_DELAY, PHASE, P_GAIN, D_GAIN, I_GAIN = (Register(address) for address in (7, 18, 21, 22, 23))
MAX_CURRENT, OVERLOAD_TORQUE, MAX_ACCELERATION = Register(28, 2), Register(36), Register(85)
MANY_TURNS = 0x10  # the bit of PHASE with which positions run on past 4095
# In RAM.
TORQUE_ON = Register(40)  # only ever 0 or 1: writing 128 would move the servo's centre
ACCELERATION, GOAL, GOAL_SPEED = Register(41), Register(42, 2, 15), Register(46, 2, 15)
TORQUE_LIMIT, LOCK = Register(48, 2), Register(55)
POSITION, SPEED, LOAD = Register(56, 2, 15), Register(58, 2, 15), Register(60, 2, 10)
VOLTAGE, TEMPERATURE, STATUS = Register(62), Register(63), Register(65)


class Packet(NamedTuple):
    """One request or reply on the bus."""

    id: int
    code: int  # a request's instruction, or a reply's alarms
    data: bytes = b""

    def encode(self) -> bytes:
        body = bytes([self.id, len(self.data) + 2, self.code]) + self.data
        return _HEADER + body + bytes([~sum(body) & 0xFF])


def wrapped(ticks: _Ticks) -> _Ticks:
    """The same turn, by the shorter way."""
    return (ticks + TURN // 2) % TURN - TURN // 2


def take_packets(stream: bytearray, size: int | None = None) -> list[Packet]:
    """Remove and return the whole packets. Noise is skipped, and a packet's beginning is kept.

    Knowing the `size` of their data keeps a damaged length from swallowing the next packet.
    """
    packets, start, used = [], 0, 0
    while 0 <= (start := stream.find(_HEADER, start)) <= len(stream) - OVERHEAD:
        end = start + 4 + stream[start + 3]
        whole = start + OVERHEAD <= end <= len(stream) and stream[start + 2] != 0xFF
        if whole and size in (None, end - start - OVERHEAD) and sum(stream[start + 2 : end]) & 0xFF == 0xFF:
            packets.append(Packet(stream[start + 2], stream[start + 4], bytes(stream[start + 5 : end - 1])))
            start = used = end
        else:
            start += 1
    del stream[: max(used, len(stream) - _LONGEST)]
    return packets
