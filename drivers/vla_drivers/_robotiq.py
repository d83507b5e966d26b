"""A Robotiq 2F-85 gripper, over Modbus RTU."""

import struct
import threading
from dataclasses import dataclass

import minimalmodbus  # type: ignore[import-untyped]
import serial

from vla_drivers.protocols import Clock
from vla_safety.errors import InputError
from vla_safety.types import Reason, Stop

_ADDRESS, _BAUD = 9, 115200
_COMMAND, _STATUS = 1000, 2000  # the first of three registers each
_ACTIVATE, _GO = 0x01, 0x08
_OPEN, _CLOSED = 3, 230  # what it reads at each end of its stroke; requests run from 0 to 255
_ENDS = 0.05  # of the stroke, within which a goal means "all the way"
_PERIOD, _TIMEOUT, _MISSES = 0.01, 0.1, 3  # seconds between exchanges and for each, and how many may fail
_ACTIVATION = 10.0  # seconds at most
_HOT, _FIRST_MAJOR = 0x08, 0x0A  # lesser faults only say that it was not yet active, or not spoken to
_MAJOR = {
    0x0A: "too low a voltage",
    0x0B: "an automatic release",
    0x0C: "an internal fault",
    0x0D: "a failed activation",
    0x0E: "too high a current",
    0x0F: "an automatic release",
}


@dataclass(frozen=True)
class GripperStatus:
    """What the gripper says of itself."""

    active: bool
    holding: bool  # it has stopped on something while closing
    fault: int
    position: int

    @staticmethod
    def of(registers: list[int]) -> "GripperStatus":
        flags, _, fault, _, position, _ = struct.pack(">3H", *registers)
        return GripperStatus(flags & 0x31 == 0x31, flags & 0xC8 == 0x88, fault & 0x0F, position)

    @property
    def opening(self) -> float:
        return min(max((_CLOSED - self.position) / (_CLOSED - _OPEN), 0.0), 1.0)


class Robotiq:
    """The gripper, kept up to date by a thread, since one exchange can take longer than a tick.

    Connecting only reads. `force` is the share of its range with which it closes.
    """

    def __init__(self, port: str, force: float, clock: Clock) -> None:
        self._force, self._clock = round(255 * force), clock
        try:
            self._port = serial.serial_for_url(
                port, _BAUD, timeout=_TIMEOUT, write_timeout=_TIMEOUT, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open {port} ({error}); check connection.gripper_port") from None
        self._modbus = minimalmodbus.Instrument(self._port, _ADDRESS)
        self.status = GripperStatus(active=False, holding=False, fault=0, position=0)
        self._wanted: bytes | None = None  # the command registers as they should be
        self._sent: bytes | None = None
        self._engaged = self._lost_power_holding = False
        self._misses = 0
        if not any(self._exchange() for _ in range(_MISSES)):
            self._port.close()
            raise InputError(f"no Robotiq gripper answers at {port}; check its 24 V supply and its cable")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="robotiq", daemon=True)
        self._thread.start()

    def fault(self) -> Stop | None:
        """After one, the gripper gets no goal until it is engaged again."""
        if fault := self._fault():
            self.release()
        return fault

    def write(self, opening: float) -> None:
        """A grip is one request to close fully. Changing it would make the gripper forget what it holds."""
        position = round(_CLOSED - opening * (_CLOSED - _OPEN))
        position = 255 if opening < _ENDS else 0 if opening > 1 - _ENDS else position
        status = self.status
        if not self._engaged or (status.holding and position >= status.position):
            return
        if not self._wanted or self._wanted[3] != position:
            force = self._force if position > status.position else 255  # letting go may take more
            self._wanted = bytes([_ACTIVATE | _GO, 0, 0, position, 255, force])

    def engage(self) -> None:
        """Activates a gripper that has just been given power, which closes and opens its fingers."""
        if self._lost_power_holding:
            self._lost_power_holding = False
            raise InputError(
                "the gripper lost power while it held something, and opens as it starts; "
                "take that from it, then arm again"
            )
        if not self.status.active:
            deadline = self._clock.now() + _ACTIVATION
            for action in (0, _ACTIVATE):  # it starts on that bit's rising edge
                self._wanted = bytes([action, 0, 0, 0, 0, 0])
                while self._sent is not self._wanted or (action and not self.status.active):
                    self._await(deadline)
        self._engaged, self._wanted = True, None

    def release(self) -> None:
        """Its fingers lock themselves, so it keeps what it holds."""
        self._engaged, self._wanted = False, None

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._port.close()

    def _fault(self) -> Stop | None:
        status = self.status
        if self._misses >= _MISSES:
            return Stop(Reason.STATE_TIMEOUT, "the gripper has gone silent; check its cable and its power")
        if status.fault == _HOT:
            return Stop(Reason.OVERLOAD, "the gripper is too hot; let it cool")
        if status.fault >= _FIRST_MAJOR:
            fix = "take what it holds, and turn its power off and on"
            return Stop(Reason.OVERLOAD, f"the gripper reports {_MAJOR[status.fault]}; {fix}")
        if self._engaged and not status.active:
            return Stop(Reason.INVALID_STATE, "the gripper has restarted; check its power")
        return None

    def _await(self, deadline: float) -> None:
        if (fault := self.fault()) or self._clock.now() > deadline:
            self.release()
            raise InputError(fault.detail if fault else "the gripper did not start; free its fingers")
        self._clock.sleep_until(self._clock.now() + _PERIOD)

    def _poll(self) -> None:
        while not self._closing.wait(_PERIOD):
            self._exchange()

    def _exchange(self) -> bool:
        try:
            status = GripperStatus.of(self._modbus.read_registers(_STATUS, 3))
            self._lost_power_holding |= self.status.holding and not status.active
            self.status, wanted = status, self._wanted
            # A goal has the activation bit in it, and would start a gripper that has just restarted.
            if wanted and wanted is not self._sent and (status.active or not wanted[0] & _GO):
                self._modbus.write_registers(_COMMAND, list(struct.unpack(">3H", wanted)))
                self._sent = wanted
        except Exception as error:  # pyserial lets the system's own kinds through
            if not isinstance(error, minimalmodbus.ModbusException):
                self._port.close()  # its adapter was unplugged; the next exchange opens it again
            self._misses += 1
            return False
        self._misses = 0
        return True
