"""Requests and replies on the servos' half-duplex serial line."""

import math
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

import serial
from serial.tools.list_ports import comports

from vla_drivers.so101.protocol import (
    BAUD,
    BROADCAST,
    BYTE,
    LOCK,
    OVERHEAD,
    Instruction,
    Packet,
    Register,
    take_packets,
)
from vla_safety.errors import InputError

_ADAPTER = 0x1A86  # the USB vendor of the chip on the SO-101's bus board
_UNHURRIED, _TRIES = 0.1, 3  # seconds for a reply outside the control loop, and how often to ask
_JITTER = 0.022  # seconds past its quickest within which an adapter hands any reply over
_PING_PERIOD = 0.003  # seconds; a new servo waits half a millisecond before it answers


def find_ports() -> list[str]:
    """The bus boards that are plugged in. Nothing is sent to any port."""
    return sorted(port.device for port in comports() if port.vid == _ADAPTER)


def find_port() -> str:
    """The only one."""
    if not (found := find_ports()):
        raise InputError("found no SO-101 on USB; plug it in, or set connection.port in the rig")
    if len(found) > 1:
        raise InputError(f"found {' and '.join(found)}; set the follower's as connection.port in the rig")
    return found[0]


class Bus:
    """The serial line to one arm's servos, through a USB adapter that may hold each reply back."""

    def __init__(self, port: str) -> None:
        self.port = port
        self._quickest = math.inf  # of the round trips so far
        self._streamed_at, self._stream = -math.inf, bytearray()
        try:
            # Writes never wait. With any other timeout, pyserial fails a write that a busy machine delayed.
            self._line = serial.Serial(port, BAUD, timeout=_UNHURRIED, write_timeout=0, exclusive=True)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open {port} ({error}); check the cable, close other programs that use it, "
                "and on Linux join the dialout group"
            ) from None
        if sys.platform == "linux":
            with suppress(ValueError):  # only some adapters have it; an FTDI's delay falls from 16 ms to 1
                self._line.set_low_latency_mode(True)

    @property
    def latency(self) -> float:
        """The seconds that the adapter adds to each reply, as far as `get` has shown."""
        return self._quickest if math.isfinite(self._quickest) else 0.0

    def close(self) -> None:
        self._line.close()

    def ping(self, servo: int) -> bool:
        return bool(self._exchange(Packet(servo, Instruction.PING), [servo], 0, _UNHURRIED))

    def scan(self) -> list[int]:
        """Every id that answers. Replies are gathered at the end, so a slow adapter loses none."""
        line = self._line
        line.read(line.in_waiting)
        for servo in range(BROADCAST):
            line.write(Packet(servo, Instruction.PING).encode())
            time.sleep(_PING_PERIOD)
        time.sleep(_UNHURRIED)
        heard = bytearray(line.read(line.in_waiting))
        return sorted({reply.id for reply in take_packets(heard, 0)})

    def poll(
        self, servos: Collection[int], first: Register, last: Register, patience: float
    ) -> dict[int, Packet]:
        """One sync read of a span of registers. A servo that did not answer well is left out."""
        request, size = _sync_read(servos, first, last)
        return self._exchange(request, servos, size, patience + self.latency)

    def stream(self, servos: Collection[int], first: Register, last: Register) -> dict[int, Packet]:
        """As `poll`, for a loop that cannot wait out the latency: the replies are to its earlier calls.

        It does wait after a pause, or if the computer held this very call up. So nothing old is ever
        returned, and a servo is never blamed for the computer's silence.
        """
        line, before, (request, size) = self._line, self._streamed_at, _sync_read(servos, first, last)

        def send() -> None:
            self._streamed_at = time.perf_counter()
            line.write(asked := request.encode())
            time.sleep(BYTE * (len(asked) + len(servos) * (OVERHEAD + size)))  # or a write would hit replies

        send()
        self._stream += line.read(line.in_waiting)
        if time.perf_counter() - before <= _JITTER:
            return {each.id: each for each in take_packets(self._stream, size) if each.id in servos}
        replies, self._stream = self._ask(request, servos, size, self.latency + _JITTER), bytearray()
        send()
        return replies

    def send(self, register: Register, values: Mapping[int, int]) -> None:
        """One sync write, which gets no reply."""
        rows = b"".join(bytes([servo]) + register.encode(value) for servo, value in values.items())
        self._line.write(
            Packet(
                BROADCAST, Instruction.SYNC_WRITE, bytes([register.address, register.size]) + rows
            ).encode()
        )

    def get(self, servo: int, register: Register) -> int:
        request = Packet(servo, Instruction.READ, bytes([register.address, register.size]))
        for _ in range(_TRIES):
            asked = time.perf_counter()
            if replies := self._exchange(request, [servo], register.size, _UNHURRIED):
                self._quickest = min(self._quickest, time.perf_counter() - asked)
                return register.decode(replies[servo].data, register.address)
        raise InputError(f"servo {servo} does not answer on {self.port}; check the power and its cable")

    def set(self, servo: int, register: Register, value: int) -> None:
        """Write, and read back."""
        for _ in range(_TRIES):
            self.send(register, {servo: value})
            if self.get(servo, register) == value:
                return
        raise InputError(
            f"servo {servo} does not keep {value} at address {register.address}; check its power"
        )

    @contextmanager
    def unlocked(self, servo: int) -> Iterator[None]:
        """Changes made inside outlast the power."""
        self.set(servo, LOCK, 0)
        yield
        self.set(servo, LOCK, 1)

    def _exchange(
        self, request: Packet, servos: Collection[int], size: int, patience: float
    ) -> dict[int, Packet]:
        pending = self._streamed_at + self.latency + _JITTER - time.perf_counter()
        self._streamed_at = -math.inf
        if pending > 0:  # a stream's last replies
            time.sleep(pending)
        return self._ask(request, servos, size, patience)

    def _ask(self, request: Packet, servos: Collection[int], size: int, patience: float) -> dict[int, Packet]:
        line = self._line
        if line.timeout != patience:
            line.timeout = patience
        line.read(line.in_waiting)  # what came too late for an earlier request
        line.write(request.encode())
        replies = take_packets(bytearray(line.read(len(servos) * (OVERHEAD + size))), size)
        return {reply.id: reply for reply in replies if reply.id in servos}


def _sync_read(servos: Collection[int], first: Register, last: Register) -> tuple[Packet, int]:
    """The request, and the size of each reply's data."""
    size = last.address + last.size - first.address
    return Packet(BROADCAST, Instruction.SYNC_READ, bytes([first.address, size, *servos])), size
