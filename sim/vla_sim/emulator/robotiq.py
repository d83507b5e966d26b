"""A Robotiq 2F-85 on a pty: its Modbus registers, and fingers that obey them."""

import os
import select
import struct
import threading
import time
import tty
from collections import deque

from vla_sim.emulator.device import REMEMBERED
from vla_sim.emulator.switches import Switches
from vla_sim.world import STEP

_ADDRESS, _COMMAND, _STATUS = 9, 1000, 2000
_READ, _READ_INPUTS, _WRITE = 3, 4, 16
_ACTIVATE, _GO = 0x01, 0x08
_MOVING, _MET_OPENING, _MET_CLOSING, _ARRIVED = range(4)
_NOT_ACTIVATED, _HOT, _UNHEARD = 0x07, 0x08, 0x09
_OPEN, _CLOSED = 3, 230  # its readings, with the fingers apart and together
_SLOWEST, _FASTEST = 0.020 / 0.085, 0.150 / 0.085  # strokes a second
_NEAR, _STALLED = 0.01, 0.1  # of the stroke: at its goal, and so far behind that something is in the way
_LATENCY = 0.008  # seconds: the wire's, and a USB adapter's


class EmulatedRobotiq:
    """The gripper as it is at power-up: not yet activated. Openings are from 0 closed to 1 open."""

    _contact: int  # how the last motion ended, if it has

    def __init__(self, switches: Switches, opening: float) -> None:
        self.commands: deque[bytes] = deque(maxlen=REMEMBERED)  # each that was written
        self._switches, self._lock = switches, threading.Lock()
        self._opening = self._aim = opening
        self._restarted, self._heard_at = False, 0.0
        self._power_up()
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.port = os.ttyname(self._theirs)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="robotiq emulator", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)

    def step(self, opening: float) -> float:
        """From where the fingers are to where their motor pushes them, one physics step later."""
        with self._lock:
            if (restart := "gripper-restart" in self._switches) and not self._restarted:
                self._power_up()
            self._restarted, self._opening = restart, opening
            action, _, _, position, speed, _ = self._command
            if self._stroke:
                if self._approach(self._stroke[0], _FASTEST) != _MOVING:
                    self._stroke.pop(0)
                    self._aim, self._active = opening, not self._stroke
            elif self._active and action & _GO and self._contact == _MOVING:
                goal = min(max((_CLOSED - position) / (_CLOSED - _OPEN), 0.0), 1.0)
                self._contact = self._approach(goal, _SLOWEST + speed / 255 * (_FASTEST - _SLOWEST))
            elif (
                self._contact == _MET_CLOSING and opening - max(self._aim, 0.0) < _NEAR
            ):  # what it held is gone
                self._contact = _MOVING
            return min(max(self._aim, 0.0), 1.0)

    def answer(self, frame: bytes) -> bytes:
        """As on any Modbus line, a frame that is damaged or for another device gets nothing."""
        if len(frame) < 8 or frame != _sealed(frame[:-2]) or frame[0] != _ADDRESS:
            return b""
        function, first, count = struct.unpack_from(">BHH", frame, 1)
        with self._lock:
            if function in (_READ, _READ_INPUTS) and first == _STATUS and 1 <= count <= 3:
                reply = bytes([function, 2 * count]) + self._status()[: 2 * count]
            elif (function, first, count, len(frame)) == (_WRITE, _COMMAND, 3, 15):
                self._obey(frame[7:13])
                reply = frame[1:6]
            else:
                reply = bytes([function | 0x80, 2])
            self._heard_at = time.monotonic()
        return _sealed(bytes([_ADDRESS]) + reply)

    def _power_up(self) -> None:
        self._command, self._active, self._contact = bytes(6), False, _MOVING
        self._stroke: list[float] = []  # the ends that an activation has yet to visit

    def _obey(self, command: bytes) -> None:
        self.commands.append(command)
        before, self._command = self._command, command
        if not command[0] & _ACTIVATE:
            self._active, self._stroke = False, []
        elif not before[0] & _ACTIVATE:
            self._stroke, self._aim = [0.0, 1.0], self._opening
        if (command[0], command[3]) != (before[0], before[3]):
            self._contact, self._aim = _MOVING, self._opening

    def _approach(self, goal: float, speed: float) -> int:
        """It pushes on past a goal at the end of its stroke, so that even a thin thing is felt."""
        end = goal if 0 < goal < 1 else goal + (2 * _STALLED if goal else -2 * _STALLED)
        self._aim += min(max(end - self._aim, -speed * STEP), speed * STEP)
        if abs(self._opening - goal) < _NEAR:
            self._aim = goal
            return _ARRIVED
        if abs(behind := self._opening - self._aim) > _STALLED:
            return _MET_CLOSING if behind > 0 else _MET_OPENING
        return _MOVING

    def _status(self) -> bytes:
        action, _, _, request, _, _ = self._command
        stage = 3 if self._active else 1 if self._stroke else 0
        flags = action & (_ACTIVATE | _GO) | stage << 4 | self._contact << 6
        faults = {
            _HOT: "gripper-hot" in self._switches,
            _UNHEARD: time.monotonic() - self._heard_at > 1,
            _NOT_ACTIVATED: action & (_ACTIVATE | _GO) == _GO,
        }
        fault = next((code for code, present in faults.items() if present), 0)
        opening = min(max(self._opening, 0.0), 1.0)
        position = round(_CLOSED - opening * (_CLOSED - _OPEN)) if self._active else 0
        return bytes([flags, 0, fault, request, position, 0])

    def _serve(self) -> None:
        while not self._closing.is_set():
            if select.select([self._ours], [], [], 0.05)[0]:
                time.sleep(_LATENCY)
                frame = os.read(self._ours, 256)
                if "gripper-unplugged" not in self._switches:
                    os.write(self._ours, self.answer(frame))


def _sealed(body: bytes) -> bytes:
    """With Modbus's CRC-16 after it."""
    crc = 0xFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return body + crc.to_bytes(2, "little")
